"""Each scenarios/NAME.toml is a small repo with flags. NAME.txt is what `resolve` makes of it.

After a change that you meant, write the records anew and review them with `git diff`:

    UPDATE_SNAPSHOTS=1 pytest tests/snapshots

`python -m benchmarks.heuristics` lists the heuristics that no scenario shows.
"""

import os

import pytest

from benchmarks import scenarios


@pytest.mark.parametrize("file", scenarios.FILES, ids=lambda file: file.stem)
def test_resolve_does_what_is_on_record(file, tmp_path):
    scenario, record = scenarios.load(file), file.with_suffix(".txt")
    scenario.write(tmp_path)

    found = scenario.record(tmp_path.resolve())

    assert found.splitlines()[1] == f"exit code {scenario.exit_code}", found
    if os.environ.get("UPDATE_SNAPSHOTS") == "1":
        record.write_bytes(found.encode())
    hint = "If this is meant, run: UPDATE_SNAPSHOTS=1 pytest tests/snapshots"
    assert record.exists(), hint
    assert found == record.read_text("utf-8"), hint


def test_every_record_has_its_scenario():
    records = scenarios.FILES[0].parent.glob("*.txt")
    assert {record.with_suffix(".toml") for record in records} <= set(scenarios.FILES)
