"""benchmarks/plans.py, which compares the plans of two versions of envsolve."""

import pytest

from benchmarks import plans
from tests.support import REPO

# Another version of envsolve, which cannot plan a thing.
BROKEN = """
class EnvsolveError(Exception):
    hint = ""

class NoSolution(EnvsolveError):
    conflict, ways_out = ("too old",), ("--torch 2.7",)

def scan(repo):
    return repo

def resolve(project, *, gpu, platform, glibc):
    raise NoSolution if gpu == "RTX 5090" else KeyError("torch")
"""


def everywhere(plan):
    facts = {"outcome": ["plan"]} | plans.facts_of(plan)
    return {("paper", target): facts for target in plans.TARGETS}


def test_differences_are_counted_by_key_and_merged_over_targets():
    old = everywhere({"entries": ["a.py", "b.py"], "builds": [{"path": "op"}], "python": "3.8"})
    new = everywhere({"entries": ["b.py", "a.py"], "builds": [{"path": "op", "after": []}]})
    new["paper", "H100"] = new["paper", "H100"] | {"python": ["3.9"]}
    assert list(plans.report(old, new)) == [
        "old: plan 4",
        "new: plan 4",
        "1 of 1 repos differ",
        "    1  entries",
        "    1  python",
        "\npaper",
        "  entries ~ another order",
        "  python - 3.8",
        "  python + 3.9  [H100]",
    ]


def test_a_record_that_gains_a_field_takes_one_line():
    old = everywhere({"starts": [{"entry": "a.py", "folder": "."}, {"entry": "b.py"}]})
    new = everywhere({"starts": [{"entry": "a.py", "folder": ".", "side": True}]})
    assert list(plans.report(old, new))[-2:] == [
        "  starts ~ entry=a.py gains side=true",
        "  starts - entry=b.py",
    ]


def test_refusals_and_crashes_differ_from_plans(make_repo, capsys):
    repo = make_repo(REPO, "repos/paper")
    broken = make_repo({"envsolve/__init__.py": BROKEN}, "broken")
    assert plans.main([str(plans.CHECKOUT), str(broken), str(repo.parent)]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == ["old: plan 4", "new: crash 3, refusal 1"]
    assert "  error + KeyError: 'torch'  [3090 H100 win-64]" in lines
    assert "  conflict + too old  [5090]" in lines
    assert {path.name for path in repo.iterdir()} == set(REPO)


@pytest.mark.skipif(not (plans.CHECKOUT / ".git").exists(), reason="needs a git checkout")
def test_a_commit_agrees_with_itself(make_repo, capsys):
    repo = make_repo(REPO, "repos/paper")
    assert plans.main(["HEAD", "HEAD", str(repo.parent)]) == 0
    assert capsys.readouterr().out == "old: plan 4\nnew: plan 4\n0 of 1 repos differ\n"


@pytest.mark.parametrize(
    ("folder", "message"),
    [("repos", "cannot plan with no-such-commit"), ("absent", "holds no repos")],
)
def test_bad_input_is_no_difference(make_repo, tmp_path, capsys, folder, message):
    make_repo(REPO, "repos/paper")
    with pytest.raises(SystemExit, match="2"):
        plans.main(["no-such-commit", "HEAD", str(tmp_path / folder)])
    assert message in capsys.readouterr().err
