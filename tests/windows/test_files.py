"""Which toolsets are found and accepted, and the form of the files."""

import codecs
from pathlib import Path

import pytest
from msgspec.structs import replace

from envsolve.host.installed import toolsets
from envsolve.model import migrations
from envsolve.model.versions import parse
from envsolve.output import contents

PROBE = Path(__file__).parents[2] / "benchmarks/probe"


def accepts(plan, version):
    return any(parse(a) <= parse(version) < parse(b) for a, b in plan.recipe.msvc_spans)


@pytest.mark.parametrize(
    ("torch", "cuda"), [("1.12.1", "11.3"), ("2.1.2", "12.1"), ("2.14.1", "13.0")]
)
def test_the_scripts_accept_the_toolsets_that_the_solver_does(plan_for, torch, cuda):
    options = {"torch": f"=={torch}", "cuda": f"=={cuda}.*", "python": "==3.10.*"}
    plan = plan_for(PROBE, **options)
    for minor in (16, 27, 29, 30, 39, 40, 44, 50):
        version = f"19.{minor}.30000"
        chosen = plan_for(PROBE, msvc=[version], **options).toolchain.msvc
        assert accepts(plan, version) == (chosen == version), version


def test_the_16_9_toolset_is_accepted_only_by_a_plan_made_for_it(plan_for):
    options = {"torch": "==1.11.0", "cuda": "==11.3.*"}
    plan = plan_for(PROBE, **options)
    assert accepts(plan, "19.28.29333") and not accepts(plan, "19.28.29910")
    assert accepts(plan_for(PROBE, msvc=["19.28.29910"], **options), "19.28.29910")


def test_the_compiler_flag_binds_the_scripts(plan_for):
    plan = plan_for(PROBE, torch="==2.1.2", compiler="==19.38.*")
    assert plan.recipe.msvc_spans == (("19.38", "19.39"),)


def test_a_plan_without_spans_takes_its_own_toolset(plan_for):
    plan = plan_for(PROBE, torch="==2.1.2", compiler="==19.38.*")
    old = replace(plan, recipe=replace(plan.recipe, msvc_spans=()))
    assert migrations.plan(old, {"request": {}}) == plan


def test_each_file_is_in_the_form_that_its_reader_needs(plan_for):
    plan = plan_for(PROBE, torch="==1.12.1")
    files = contents(plan, PROBE / "my plan")
    for name, data in files.items():
        if name.endswith(".ps1"):
            assert data.startswith(codecs.BOM_UTF8) or data.isascii(), name
        if name.endswith(".bat"):
            assert data.isascii() and data.count(b"\n") == data.count(b"\r\n"), name
    assert b"--add Microsoft.VisualStudio.ComponentGroup.VC.Tools.142" in files["Dockerfile"]
    assert b'"C:/repo/my plan/setup.ps1"]' in files["Dockerfile"]


def test_vswhere_gives_every_toolset_that_has_a_compiler(machine, monkeypatch):
    for name, value in machine.env.items():
        monkeypatch.setenv(name, value)
    assert toolsets() == ()
    machine.studio("2019 BuildTools", "14.29.30133", "14.28.29910")
    studio = machine.studio("2022 Preview Restart", "14.29.30133", "14.44.35207")
    (studio / "VC/Tools/MSVC/14.38.33130/lib").mkdir(parents=True)
    found = toolsets()
    assert [toolset.version for toolset in found] == ["19.44.35207", "19.29.30133", "19.28.29910"]
    assert Path(found[0].cxx).is_relative_to(studio)
    monkeypatch.setenv("FAIL", "vswhere")
    assert toolsets() == ()
    monkeypatch.setenv("ProgramFiles(x86)", str(machine.root))
    assert toolsets() == ()


def test_the_image_has_git(machine, plan_for):
    assert b"C:/git git" in contents(plan_for(machine.repo()), machine.root)["Dockerfile"]
