import shutil
import subprocess

import pytest
import yaml
from msgspec.structs import replace
from packaging.requirements import Requirement

from envsolve import emit
from envsolve.model.plan.packages import Companion
from envsolve.model.project import Extension
from envsolve.model.target import (
    InstalledCompiler,
    InstalledPython,
    InstalledToolkit,
    InstalledTorch,
)
from envsolve.output import contents
from tests.solver.support import machine, project, solve
from tests.support import OLD_KERNEL, REPO, resolved

TORCH = InstalledTorch(version="2.11.0", cuda="13.0", sms=(86,), library_headers=True)
MACHINE = machine(
    86,
    pythons=(InstalledPython(version="3.12", executable="/my python/bin/python", torch=TORCH),),
    compilers=(InstalledCompiler(name="gcc", version="12.2.0", cc="/bin/gcc", cxx="/bin/g++"),),
    toolkits=(InstalledToolkit(version="13.0", home="/opt/cuda 13"),),
)
ROUTES = {
    "conda-forge": {"torch": "2.4"},
    "nvidia": {"torch": "1.11", "cuda": "11.3"},
    "installer": {"torch": "1.8", "cuda": "11.1"},
    "wheels": {"sources": "pypi"},
    "system": {"sources": "system"},
}


@pytest.fixture(params=[*ROUTES.values(), None], ids=[*ROUTES, "no toolkit"])
def plan(request, tmp_path):
    extension = {} if request.param else {"extension": None}
    return solve(
        project(root=tmp_path, needs=["tqdm"], **extension), MACHINE, **request.param or {}
    )


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
def test_the_scripts_pass_shellcheck(plan):
    out = emit(plan)
    subprocess.run(["shellcheck", out / "setup.sh", out / "env.sh"], check=True)


def test_environment_yml_and_requirements_agree(plan):
    out = emit(plan)
    environment = yaml.safe_load((out / "environment.yml").read_text())
    assert f"python={plan.python}" in environment["dependencies"]
    assert environment.get("variables", {}).get("TORCH_CUDA_ARCH_LIST") == (plan.toolkit and "8.6")
    lines = [line for line in (out / "requirements.txt").read_text().splitlines() if line[0] != "#"]
    assert environment["dependencies"][-1] == {"pip": lines}
    names = [Requirement(line).name for line in lines if line[0] != "-"]
    assert (names[0], "tqdm" in names) == ("torch", True)


def test_environment_yml_has_the_headers_that_setup_takes_from_torchs_wheels(tmp_path):
    files = contents(solve(project(root=tmp_path), MACHINE, torch="2.1"), tmp_path / "out")
    assert b"libcusparse-dev" in files["environment.yml"]
    assert b"libcusparse-dev" not in files["setup.sh"]
    assert b"numpy<2" in files["environment.yml"]


def test_the_files_do_not_depend_on_where_the_repo_is(make_repo):
    def written(name):
        repo = make_repo(REPO | {"op.cu": OLD_KERNEL}, name)
        resolved(repo)
        return {p.relative_to(repo): p.read_bytes() for p in repo.rglob("*") if p.is_file()}

    assert written("one") == written("an other")


def test_a_patch_of_an_earlier_plan_is_removed(make_repo):
    repo = make_repo(REPO | {"op.cu": OLD_KERNEL})
    resolved(repo)
    assert list(repo.glob(".envsolve/patches/*.patch"))
    resolved(repo, "--torch", "1.4", gpu="V100")
    assert not list(repo.glob(".envsolve/patches/*.patch"))


def test_text_from_a_repo_stays_text_in_yaml(tmp_path):
    value = "a: b\n- '$(touch x)' #\"\\ é\x85\U0001f680"
    extension = Extension(kind="setup", file="setup.py", switches=(("ON", value),))
    plan = solve(project(root=tmp_path, extension=extension), MACHINE)
    plan = replace(plan, flags=("--gpu", "x\nname: other"))
    environment = yaml.safe_load(contents(plan, tmp_path / "out")["environment.yml"])
    assert environment["variables"]["ON"] == value
    assert b"\nname: other" not in contents(plan, tmp_path / "out")["environment.yml"]


def test_a_url_whose_package_name_is_a_guess_is_written_without_it(tmp_path):
    plan, url = solve(project(root=tmp_path), MACHINE), "git+https://host/Some-Repo.git"
    guess = Companion(name="some", requirement=f"some @ {url}", compiled=False, with_deps=True)
    packages = replace(plan.recipe.packages, companions=(guess,))
    plan = replace(plan, recipe=replace(plan.recipe, packages=packages))
    assert url in contents(plan, tmp_path / "out")["requirements.txt"].decode().splitlines()


def test_a_released_wheel_is_listed_by_its_address(make_repo):
    repo = make_repo({"requirements.txt": "torch==2.4.0\nflash-attn==2.6.3\n"})
    resolved(repo, gpu="H100")
    listed = (repo / ".envsolve/requirements.txt").read_text()
    assert "flash-attn @ https://github.com/" in listed and "--find-links" not in listed
