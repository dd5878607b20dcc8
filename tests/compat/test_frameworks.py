"""The restored parts of JAX and TensorFlow that run without either."""

import pytest

from envsolve.probe.restored.hparams import HParams


def test_hparams_parse_by_the_types_of_their_defaults():
    found = HParams(rate=0.1, sizes=[1], on=True, name="a").parse("rate=1,sizes=[2, 3],on=false")
    assert found.values() == {"rate": 1.0, "sizes": [2, 3], "on": False, "name": "a"}
    assert type(found.override_from_dict({"rate": 2}).rate) is float


def test_hparams_refuse_an_unknown_name():
    with pytest.raises(ValueError, match="unknown"):
        HParams(rate=0.1).parse("rat=1")
