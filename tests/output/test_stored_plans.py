"""Plans that released versions wrote keep opening. The fixtures are never written again."""

import json
from pathlib import Path

import msgspec
import pytest

from envsolve import read_plan
from envsolve.output import stored


def within(old, new):
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


@pytest.mark.parametrize("folder", sorted(Path(__file__).with_name("fixtures").iterdir()))
def test_a_stored_plan_opens_whole_and_its_locks_stay_valid(folder):
    written, plan = json.loads((folder / "envsolve.json").read_text()), read_plan(folder)
    assert within(written, json.loads(msgspec.json.encode(stored(plan, folder))))
    assert plan.digest == written["digest"]
