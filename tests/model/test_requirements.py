import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envsolve.model import git_urls
from envsolve.model.requirements import name_of, renamed, spec_for, spec_of, violates, with_spec
from envsolve.model.versions import anchor, loosened, series
from tests.packages.test_planner import SPECS, VERSIONS


@given(
    st.sampled_from(["a", "Ruamel.YAML", "a_b[x,y]"]),
    SPECS,
    st.sampled_from(["", " ; os_name == 'nt'"]),
)
def test_a_line_is_read_as_packaging_reads_it(name, spec, marker):
    line = name + spec + marker
    assert SpecifierSet(spec_of(line)) == Requirement(line).specifier
    assert Requirement(with_spec(line, "<3")) == Requirement(f"{name}<3")
    assert Requirement(renamed(line, "other")).name == "other"


@pytest.mark.parametrize(
    ("line", "name", "spec"),
    [
        ("Ruamel.YAML[a,b]>=1.2", "ruamel-yaml", ">=1.2"),
        ("x @ https://a/b==1", "x", ""),
        ("pytorch=1.11.0=cuda112*", "pytorch", "=1.11.0=cuda112*"),
        ("opencv-python>=3.", "opencv-python", ">=3."),
    ],
)
def test_lines_that_packaging_refuses_are_read_too(line, name, spec):
    assert (name_of(line), spec_of(line)) == (name, spec)


def test_only_what_is_known_to_be_outside_a_line_violates_it():
    have = {"torch": "2.1.2+cu118", "pytz": "2013b-old"}
    assert violates("torch<2", have)
    assert not any(violates(x, have) for x in ("torch==2.1.2+cu121", "pytz<1", "six<1", "torch>3."))


def test_the_lines_of_one_package_make_one_spec():
    assert spec_for("a-b", ["a_b>=1", "a<1", "A.B<2"]) == ">=1,<2"


@pytest.mark.parametrize(
    ("spec", "version"), [(">=1.2,!=3,<1.10", "1.10"), ("==1.5.*", "1.5"), ("==1.7+cu110", "1.7")]
)
def test_a_pin_is_loosened_upward_from_its_highest_bound_and_then_dropped(spec, version):
    assert (anchor(spec), loosened(spec), loosened(loosened(spec))) == (version, f">={version}", "")


@given(VERSIONS)
def test_a_series_starts_at_its_version(version):
    assert version in SpecifierSet(series(version))


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        ("git+https://me@host/a/b.git", ("https://me@host/a/b.git", "", ".")),
        ("git+ssh://git@host/a/b@dev/x#subdirectory=c/d", ("ssh://git@host/a/b", "dev/x", "c/d")),
        ("git+git@host:a/b@v1.0", ("git@host:a/b", "v1.0", ".")),
    ],
)
def test_a_git_url_comes_apart_and_back_together(url, parts):
    assert git_urls.split(url) == parts
    assert str(git_urls.split(url)) == url


def test_a_package_that_is_absent_breaks_no_limit():
    assert not violates("numpy<2", {})
