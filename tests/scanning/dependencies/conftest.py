import pytest

from envsolve.scanning.dependencies import read_needs
from envsolve.scanning.tree import Tree


@pytest.fixture
def read(make_repo):
    return lambda files, name="repo": read_needs(Tree(make_repo(files, name)))[0]


@pytest.fixture
def stated(read):
    """{name: spec} of what a repo states."""

    def specs(files):
        needs = read(files)
        return {s.name: needs.stated(s.name).spec for s in needs.statements}

    return specs


@pytest.fixture
def required(read):
    """{name: spec or URL} of what a repo cannot run without."""
    return lambda files, name="repo": {
        r.name: r.url or r.spec for r in read(files, name).requirements if not r.optional
    }
