"""benchmarks/heuristics.py, which switches each heuristic off in turn."""

from benchmarks import heuristics
from benchmarks.scenarios import Scenario

README = "## Installation\n### macOS\n`pip install rich`\n"


def test_only_what_changes_no_record_is_listed(tmp_path):
    scenario = Scenario("", {"README.md": README, "train.py": "import torch"}, "2024-01-15")
    scenario.write(tmp_path)
    names = ("cues._APPLE", "cues._OTHER_GPU", "layout.PROJECT_FILES", "entries._EVIDENT")
    chosen = {k: v for k, v in heuristics.heuristics().items() if k.endswith(names)}

    found = heuristics.unnoticed(chosen, {tmp_path: scenario})

    assert len(chosen) == len(names)
    assert [name.rpartition(".")[2] for name in found] == ["_OTHER_GPU", "PROJECT_FILES"]
