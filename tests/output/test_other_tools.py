"""pixi.toml and apptainer.def."""

import json
import re
import subprocess

import msgspec
import pytest
from msgspec.structs import replace
from rattler import MatchSpec

from envsolve import emit
from envsolve.kb import Knowledge
from envsolve.output import contents, pixi, stale
from envsolve.packages import availability
from tests.solver.support import machine, project, solve
from tests.support import program


def planned(root, *lines, platform="linux-64", **flags):
    plan = solve(project(root=root), machine(86, platform=platform), **{"torch": "2.1"} | flags)
    packages = replace(plan.recipe.packages, requirements=("numpy", *lines))
    return replace(plan, recipe=replace(plan.recipe, packages=packages))


def manifest(plan):
    return msgspec.toml.decode((emit(plan) / "pixi.toml").read_bytes())


def test_pixi_gets_the_toolchain_and_a_task_that_builds(tmp_path):
    found = manifest(planned(tmp_path))
    assert found["workspace"]["platforms"] == ["linux-64"]
    conda = found["dependencies"]
    assert (conda["cuda-nvcc"], conda["sysroot_linux-64"]) == ("12.1.*", "<=2.28")
    assert "<70" in conda["setuptools"]
    assert found["pypi-dependencies"] == {"torch": "==2.1.2", "ninja": "*", "numpy": "<2"}
    assert found["tasks"] == {"build": "bash setup.sh --active"}


def test_pixi_takes_torch_and_numpy_from_conda_together(tmp_path):
    found = manifest(planned(tmp_path, torch="1.10", sources="pypi,conda-forge,nvidia"))
    assert found["dependencies"]["pytorch"] == {"version": "==1.10.2", "build": "cuda112*"}
    assert found["dependencies"]["numpy"] == "<2"
    assert found["system-requirements"] == {"cuda": "11.2"}


@pytest.mark.parametrize(("cuda", "told"), [("11.1", True), ("12.1", False)])
def test_pixi_is_told_to_run_the_script_that_fetches_an_old_nvcc(tmp_path, cuda, told):
    text = (emit(planned(tmp_path, cuda=cuda)) / "pixi.toml").read_text()
    assert ("cudatoolkit-dev" in text, "pixi run --run-post-link-scripts" in text) == (told, told)


def test_pixi_takes_an_old_toolkit_from_nvidias_label_alone(tmp_path):
    workspace = manifest(planned(tmp_path, platform="win-64", cuda="11.8"))["workspace"]
    assert workspace["channels"] == ["nvidia/label/cuda-11.8.0", "conda-forge"]
    assert workspace.get("channel-priority", "strict") == "strict"


def test_a_requirement_and_its_limits_make_one_short_line(tmp_path):
    plan = planned(tmp_path)
    packages = replace(
        plan.recipe.packages, requirements=("numpy>=1.19.3,<1.24",), constraints=("numpy<2,<1.20",)
    )
    files = contents(replace(plan, recipe=replace(plan.recipe, packages=packages)), tmp_path)
    assert b"numpy<1.20,>=1.19.3" in files["requirements.txt"].splitlines()


def test_a_precaution_yields_to_a_pin_in_the_listings(tmp_path):
    plan = planned(tmp_path)
    limits = {"constraints": ("a<2", "b<2"), "soft": ("a<2", "b<2")}
    packages = replace(plan.recipe.packages, requirements=("a==3", "b"), **limits)
    found = manifest(replace(plan, recipe=replace(plan.recipe, packages=packages)))
    assert [found["pypi-dependencies"][name] for name in "ab"] == ["==3", "<2"]


def test_pixi_takes_a_package_from_its_makers_channel(tmp_path):
    plan = planned(tmp_path)
    conda = (*plan.recipe.conda, "makers::sim")
    found = manifest(replace(plan, recipe=replace(plan.recipe, conda=conda)))
    assert found["workspace"]["channels"] == ["conda-forge", "makers"]
    assert found["dependencies"]["sim"] == {"version": "*", "channel": "makers"}


def test_every_conda_spec_of_the_knowledge_means_to_pixi_what_it_means_to_rattler():
    for spec in {package.spec for package in availability.named(Knowledge()) if package.conda}:
        parsed = MatchSpec(spec)
        assert pixi._parts(spec) == (parsed.name.normalized, parsed.version, parsed.build)


def test_a_conda_spec_that_cannot_be_read_is_named_in_a_comment(tmp_path):
    plan = planned(tmp_path)
    conda = (*plan.recipe.conda, "a b c d $(e)\n[tasks]")
    text = pixi.manifest(replace(plan, recipe=replace(plan.recipe, conda=conda)), Knowledge())
    assert msgspec.toml.decode(text) == msgspec.toml.decode(pixi.manifest(plan, Knowledge()))
    assert b"not a conda match spec: 'a b c d $(e)\\n[tasks]'" in text


def test_pixi_on_windows_gets_torchs_index_and_the_variables(tmp_path):
    found = manifest(planned(tmp_path, platform="win-64", torch="2.1.2", cuda="12.1"))
    assert found["pypi-options"]["extra-index-urls"] == ["https://download.pytorch.org/whl/cu121"]
    assert found["pypi-dependencies"]["torch"] == "==2.1.2+cu121"
    assert found["activation"]["env"]["TORCH_CUDA_ARCH_LIST"] == "8.6"
    assert not (tmp_path / ".envsolve/apptainer.def").exists()


@pytest.mark.parametrize(
    ("lines", "entry"),
    [
        (["a.b[x]>=1", "A_B[y]<2"], {"version": "<2,>=1", "extras": ["x", "y"]}),
        (["a-b @ https://host/a.whl"], {"url": "https://host/a.whl"}),
        (["a-b @ git+ssh://git@host/a.git"], {"git": "ssh://git@host/a.git"}),
        (
            ["a-b @ git+https://host/a.git@fix/it#subdirectory=py"],
            {"git": "https://host/a.git", "rev": "fix/it", "subdirectory": "py"},
        ),
    ],
)
def test_requirements_in_pixis_form(tmp_path, lines, entry):
    assert manifest(planned(tmp_path, *lines))["pypi-dependencies"]["a-b"] == entry


@pytest.mark.parametrize("name", ["pixi.toml", "apptainer.def"])
def test_the_users_own_file_of_that_name_stays(tmp_path, name):
    plan = planned(tmp_path)
    (emit(plan) / name).write_text("mine")
    assert ((emit(plan) / name).read_text(), stale(plan)) == ("mine", [])


def sections(text):
    _, *parts = re.split(r"(?m)^\s*%(\w+).*\n", text)
    return dict(zip(parts[::2], parts[1::2], strict=True))


@pytest.mark.parametrize("folder", [".envsolve", "a {{ B }}\n%post '$(touch ran)", None])
def test_apptainer_copies_the_repo_without_its_environment(tmp_path, make_repo, folder):
    repo, image = make_repo({"train.py": "", "old.sif": ""}), tmp_path / "image"
    out = emit(planned(repo), repo / folder if folder else tmp_path / "plan")
    program(out / "env/bin/python", "")
    text = (out / "apptainer.def").read_text()
    assert re.findall(r"{{\s*(\w+)\s*}}", text) == ([] if folder else ["PLAN"])
    found = sections(text.replace("{{ PLAN }}", str(out)))
    assert list(found) == ["setup", "post", "runscript"]
    env = {"APPTAINER_ROOTFS": str(image), "PATH": "/usr/bin:/bin"}
    subprocess.run(["sh", "-ec", found["setup"]], cwd=repo, env=env, check=True)
    copy = image / "repo" / (folder or ".envsolve")
    assert {path.name for path in copy.parent.iterdir()} == {"train.py", copy.name}
    assert not (copy / "env").exists()
    assert json.loads((copy / "envsolve.json").read_text())["repo"] == ".."
    assert not (repo / "ran").exists()


def test_apptainer_starts_from_the_dockerfiles_image(tmp_path):
    files = contents(planned(tmp_path), tmp_path / ".envsolve")
    image = re.search(rb"ARG BASE=(.+)", files["Dockerfile"])[1]
    assert b"Bootstrap: docker\nFrom: %s\n" % image in files["apptainer.def"]
