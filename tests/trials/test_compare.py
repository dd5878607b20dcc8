"""`try --compare`. The same environment, with a variable set, stands in for the authors'."""

import json

import pytest

from envsolve.repair import authors_stack
from envsolve.setup.context import Setup
from tests.support import cli


@pytest.mark.parametrize(("theirs", "line"), [("nearest", 0), ("linear", 14)])
def test_it_agrees_or_names_the_first_line_that_parts(repo, monkeypatch, theirs, line):
    def make(setup, needs):
        variables = setup.variables | {"MODE": theirs}
        return Setup(setup.plan, setup.folder, setup.prefix, variables), "their stack"

    monkeypatch.setattr(authors_stack, "make", make)
    monkeypatch.chdir(repo.root)
    result = cli("try", "--compare", "--json", "--", "python", "resizes.py")
    [trial] = json.loads(result.stdout)["trials"]
    if "needs Linux" in trial["detail"]:
        pytest.skip("nothing can be confined here")
    found = trial["comparison"]
    assert (found["agrees"], found["line"], result.exit_code) == (not line, line, bool(line))
