from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envsolve.model.requirements import admits, anchor, name_of, order, spec_of, with_spec
from tests.packages.test_planner import SPECS, VERSIONS

TAGGED = st.builds(str.__add__, VERSIONS, st.sampled_from(["", "a1", "rc2", ".post1", ".dev0"]))


@given(SPECS, VERSIONS)
def test_specs_admit_what_packaging_admits(spec, version):
    assert admits(spec, version) == SpecifierSet(spec).contains(version)


@given(TAGGED, TAGGED)
def test_versions_sort_as_packaging_sorts_them(a, b):
    assert (order(a) < order(b)) == (Version(a) < Version(b))


def test_the_parts_of_a_line():
    line = "Ruamel.YAML[a,b]>=1.2,!=3,<1.10"
    assert (name_of(line), anchor(spec_of(line))) == ("ruamel-yaml", "1.10")
    assert with_spec(line, "") == "Ruamel.YAML[a,b]"
    assert (spec_of("x @ https://a/b==1"), anchor("==1.5.*")) == ("", "1.5")
