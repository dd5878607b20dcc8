"""The shipped tables, against each other and against facts that builds have shown."""

import itertools
import re

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from rattler import MatchSpec

from envsolve.kb import Knowledge, views
from envsolve.model.files import data_dir
from envsolve.model.versions import admits
from envsolve.probe.gpu_code import arch_name

SHIPPED = (data_dir("knowledge"),)
KB = Knowledge(SHIPPED)
BUILDS = {build.key: build for build in KB.torch_builds}
VARIANTS = Knowledge(SHIPPED).torch_variants


def test_every_entry_names_a_source_outside_the_project():
    for entry in itertools.chain(VARIANTS, *views.tables(KB).values()):
        assert entry.source.strip(), entry
        assert not re.search(r"knowledge/|docs/knowledge|TODO", entry.source), entry


def test_each_build_holds_only_targets_that_its_cuda_and_the_tables_know():
    for build in KB.torch_builds:
        assert build.pythons and build.sms, build
        assert set(build.sms) <= set(KB.cudas[build.cuda].sms) & KB.architectures.keys(), build
        assert set(map(arch_name, build.sms)) <= set(KB.torches[build.version].archs), build


def test_every_release_can_be_had_on_linux_and_windows():
    for platform in ("linux-64", "win-64"):
        assert {b.version for b in KB.torch_builds if b.platform == platform} == KB.torches.keys()


def test_the_derived_builds_follow_the_variant_rows():
    stated = [
        (version, row.cuda, platform)
        for row in VARIANTS
        for version in KB.torches
        for platform in row.platforms
        if row.cuda and admits(row.torch, version)
    ]
    covered = {version for version, _, _ in stated}
    assert sorted(stated) == sorted(
        (b.version, b.cuda, b.platform)
        for b in KB.torch_builds
        if b.origin == "pytorch" and b.version in covered
    )


def test_each_cuda_that_torch_uses_has_a_route_and_a_compiler():
    for cuda, platform in {(b.cuda, b.platform) for b in KB.torch_builds}:
        release = KB.cudas[cuda]
        routes = [r for r in KB.toolkits if r.cuda == cuda and platform in r.platforms]
        unpublished = "<11.3" if platform == "win-64" else "==10.2"
        assert routes or admits(unpublished, cuda), (cuda, platform)
        if platform == "win-64":
            fits = f">={release.msvc_min / 100:.2f},<={release.msvc_max / 100:.2f}"
        else:
            fits = f">={release.gcc_min},<{release.gcc_max + 1}"
        assert any(
            platform in c.platforms and admits(fits, c.version) and admits(f">={c.cuda_min}", cuda)
            for c in KB.compilers
        ), (cuda, platform)


def test_every_route_is_valid_for_its_installer_and_pins_its_own_cuda():
    for route in KB.toolkits:
        for spec in (*route.packages, *route.libraries):
            assert (MatchSpec if route.channel else Requirement)(spec).name
        assert any(f"={route.cuda}" in spec for spec in route.packages), route


def test_pins_that_hold_together_leave_a_release():
    releases = {
        "numpy": ["1.19.5", "1.26.4", "2.2.6"],
        "setuptools": ["59.5.0", "69.5.1", "73.0.1", "79.0.1"],
        "pip": ["21.3.1", "25.2"],
        "mkl": ["2022.1.0"],
        "libxcrypt": ["4.4.36"],
    }
    situations = {
        (b.version, b.origin, b.platform, python) for b in KB.torch_builds for python in b.pythons
    }
    for torch, origin, platform, python in situations:
        facts = {"torch": torch, "torch_origin": origin, "platform": platform, "python": python}
        specs = {"setuptools": ">=77.0.3" if admits(">=2.13", torch) else ""}  # torch's own demand
        for pin in KB.pins:
            if pin.when.holds(**facts, gcc="11.4"):
                specs[pin.package] = f"{specs.get(pin.package, '')},{pin.spec}"
        for package, spec in specs.items():
            assert any(SpecifierSet(spec).filter(releases[package])), (facts, package, spec)


@pytest.mark.parametrize(
    ("facts", "broken"),
    [
        ({"torch": "2.1.2", "cuda": "12.1", "gcc": "12.4"}, {"pybind11-cast-gcc-12"}),
        ({"torch": "2.1.2", "cuda": "12.1", "gcc": "11.4"}, set()),
        ({"torch": "2.3.0", "cuda": "12.1", "gcc": "12.2.0"}, set()),
        ({"torch": "1.13.1", "cuda": "11.8", "gcc": "11.4"}, set()),
        ({"cuda": "11.3", "gcc": "10.3.0"}, {"gcc-10.3-chrono"}),
        ({"cuda": "11.3", "gcc": "10.4"}, set()),
        ({"cuda": "11.6", "gcc": "11.4"}, {"gcc-11-std-function"}),
        ({"cuda": "13.1", "glibc_headers": "2.42"}, {"glibc-2.42-rsqrt"}),
        ({"cuda": "12.8", "glibc": "2.42"}, set()),
        ({"torch": "1.7.1", "cuda": "11.0", "sm": "86"}, {"cuda-11.0-ampere-detection"}),
        ({"torch": "1.7.1", "cuda": "11.0", "sm": "80"}, set()),
        ({"torch": "1.12.1", "glibc": "2.41", "platform": "linux-64"}, {"executable-stack"}),
        ({"torch": "1.13.0", "glibc": "2.41", "platform": "linux-64"}, set()),
        ({"torch": "1.12.1", "cuda": "11.6", "platform": "win-64"}, {"pybind11-tuple-msvc"}),
        ({"torch": "1.12.1", "cuda": "11.3", "platform": "win-64"}, set()),
    ],
)
def test_known_combinations(facts, broken):
    assert {entry.id for entry in KB.breaks if entry.when.holds(**facts)} == broken


def test_facts_that_published_tables_get_wrong():
    assert max(BUILDS["1.12.1", "10.2", "pypi", "linux-64"].sms) == 70
    assert not BUILDS["1.13.1", "11.7", "pypi", "linux-64"].library_headers
    assert "3.8" not in BUILDS["2.5.1", "12.4", "pypi", "linux-64"].pythons
    assert KB.torches["2.0.1"].cxx_default == 17
    assert not admits(dict(KB.torches["1.12.1"].gcc_bounds)["11.3"], "10.4")
    assert not any(b.origin == "pypi" and b.platform == "win-64" for b in KB.torch_builds)


def test_cards_with_like_names_are_told_apart():
    sms = {name: gpu.sm for gpu in KB.gpus for name in (gpu.name, *gpu.aliases)}
    names = ("Quadro RTX 6000", "NVIDIA RTX A6000", "6000 Ada", "RTX PRO 6000")
    assert [sms[name] for name in names] == [75, 86, 89, 120]
    assert (sms["NVIDIA GeForce GTX TITAN X"], sms["NVIDIA TITAN X (Pascal)"]) == (52, 61)
    assert len(sms) == sum(1 + len(gpu.aliases) for gpu in KB.gpus)
