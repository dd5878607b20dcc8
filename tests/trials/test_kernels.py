"""In a repo with kernels of its own, the absent GPU is not to blame for every error."""

import pytest

from envsolve.model.trials import TrialCommand
from envsolve.output import read_plan
from envsolve.setup import entering, trials
from envsolve.setup.environment import environment_of

SCRIPT = """
import numpy, torch


class Net(torch.nn.Linear):
    def forward(self, points):
        raise RuntimeError({!r})


batch = torch.from_numpy(numpy.load("data/points.npy"))
Net(1, 1)(batch)
"""


@pytest.mark.parametrize(
    ("error", "wants"), [("expected 3 channels", "data"), ("incompatible arguments", "a GPU")]
)
def test_an_invented_batch_that_does_not_fit_is_blamed_first(repo, tmp_path, error, wants):
    (script := tmp_path / "points.py").write_text(SCRIPT.format(error))
    out = repo.root / ".envsolve"
    setup = entering.enter(read_plan(out), out, environment_of(out), {"CUDA_VISIBLE_DEVICES": ""})
    command = TrialCommand(words=("python", str(script)), text="points", role="train")
    results = trials.try_commands(setup, [command], has_kernels=True, follows=True)  # one run
    [result] = results or pytest.skip("nothing can be confined here")
    assert result.trial.detail.startswith(f"it wants {wants}: RuntimeError: {error}")
