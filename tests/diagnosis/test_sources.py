"""A source that fails is planned around. All of them are on loopback."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pip
import pytest
import uv

import envsolve
from envsolve.index import reach
from envsolve.model import events
from envsolve.model.failures import Failure
from envsolve.output import read_plan
from envsolve.repair import changes
from envsolve.repair.stored_plan import StoredPlan
from envsolve.setup.makers import Conda
from tests.diagnosis.environments import proposed, search_for
from tests.index import wheel
from tests.makers import FAULTS, Maker
from tests.support import KERNEL, SETUP, cli, program, resolved

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-in for conda is a shell script")

PYTHON = "{}.{}".format(*sys.version_info)
CONDA = f"""
'{sys.executable}' -m venv --without-pip "$4" && ln -s '{uv.find_uv_bin()}' "$4/bin/uv"
cd "$4"/lib/python*/site-packages && ln -s '{pip.__path__[0]}' pip
"""
OVERLAY = {
    "toolchain/defaults.toml": 'id = "torch-index"\nvalue = "{pytorch}/whl"\nwhy = "a test"',
    "packages/companions.toml": 'name = "quick"\nmodule = "quick"\nroute = "sdist"\n'
    'releases = [{{ version = "1.0", compiles = false }}]',
    "packages/wheel_pages.toml": 'url = "{pages}/{{cuda}}.html"\ntorch = ">=2"\npython = ">=3"\n'
    'cudas = ["12.4"]\nversions = {{ quick = ["1.0", "1.0"] }}',
}
EXTENSION = {"setup.py": SETUP, "op.cu": KERNEL}
SEEN_AT_ONCE = [fault for fault in FAULTS if fault != "cuts files"]


def torch(version, cuda):
    about = f"__version__ = '{version}'\nversion = S(cuda='{cuda}')\n"
    return {
        "torch/__init__.py": f"from types import SimpleNamespace as S\n{about}"
        "cuda = S(is_available=lambda: False)",
        "torch/utils/cpp_extension.py": "CUDA_HOME = None",
    }


class World:
    """`box` is PyPI."""

    def __init__(self, box, pytorch, nvidia, forge, pages):
        self.box, self.repo = box, box.repo
        self.pytorch, self.nvidia, self.forge, self.pages = pytorch, nvidia, forge, pages
        self.said = []

    def index(self, version, cuda):
        variant = "cu" + cuda.replace(".", "")
        folder, labelled = self.pytorch.root / "whl" / variant, f"{version}+{variant}"
        file = wheel(folder, "torch", labelled, files=torch(labelled, cuda))
        self.pytorch.page(f"whl/{variant}/torch/", file)

    def quick(self, **files):
        files = {"quick/__init__.py": ""} | {f"quick/{name}": x for name, x in files.items()}
        self.pages.page(
            "cu124.html", wheel(self.pages.root / "files", "quick", "1.0+pt25", files=files)
        )

    def write(self, requirements, **files):
        for name, text in (
            {"requirements.txt": requirements, "train.py": "import torch"} | files
        ).items():
            (self.repo / name).write_text(text)

    def surveyed(self, *flags):
        """The plan with which `install` would begin."""
        resolved(self.repo, "--offline", *flags)
        stored = StoredPlan(self.repo / ".envsolve")
        stored._pin = lambda: None
        with events.heard_by(lambda event: self.said.append(event.text)):
            stored.refresh(survey=True)
        assert stored.plan == read_plan(self.repo)
        return stored.plan

    def install(self, *more, gpu="sm_86"):
        flags = ("--gpu", gpu, "--python", PYTHON, "--no-try", "--no-disk-check", "--json")
        result = cli("install", self.repo, *flags, *more)
        self.said = result.stderr
        return json.loads(result.stdout)


@pytest.fixture
def world(box, tmp_path, monkeypatch):
    folders = (tmp_path / name for name in ("pytorch", "nvidia", "forge", "pages"))
    with (
        Maker(next(folders)) as pytorch,
        Maker(next(folders)) as nvidia,
        Maker(next(folders)) as forge,
        Maker(next(folders)) as pages,
    ):
        for name, text in OVERLAY.items():
            (file := tmp_path / "overlay" / name).parent.mkdir(parents=True, exist_ok=True)
            text = text.format(pytorch=pytorch.url, pages=pages.url)
            file.write_text(f'format = 1\nsource = "a test"\n[[entry]]\n{text}\n')
        mirrors = {"custom_channels": {"nvidia": nvidia.url, "conda-forge": forge.url}}
        (tmp_path / "condarc").write_text(json.dumps(mirrors))
        program(tmp_path / "conda", CONDA)
        for name in ("ENVSOLVE_OFFLINE", "UV_DEFAULT_INDEX"):
            monkeypatch.delenv(name)
        for name, value in {
            "ENVSOLVE_KNOWLEDGE": tmp_path / "overlay",
            "CONDARC": tmp_path / "condarc",
            "ENVSOLVE_CONDA": tmp_path / "conda",
            "UV_CACHE_DIR": tmp_path / "cache",
            "UV_INDEX_URL": box.url,
            "PIP_INDEX_URL": box.url,
            "UV_HTTP_RETRIES": 0,
        }.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.setattr(reach, "SECONDS", 1)
        for tool in ("pip", "setuptools", "wheel", "ninja", "packaging", "numpy"):
            box.publish(tool, "1.26" if tool == "numpy" else "70.0", {f"{tool}_.py": ""})
        box.publish("torch", "2.5.1", torch("2.5.1", "12.4"))
        nvidia.conda("nvidia/label/cuda-11.7.1", "cuda-nvcc", "11.7.99")
        yield World(box, pytorch, nvidia, forge, pages)


def sources(plan):
    return plan.torch.source, plan.toolkit and plan.toolkit.source


def test_sources_that_serve_are_kept(world):
    world.index("1.12.1", "11.3")
    world.nvidia.conda("nvidia/label/cuda-11.3.1", "cuda-nvcc", "11.3.109")
    world.write("torch==1.12.1+cu113", **EXTENSION)
    plan = world.surveyed()
    assert (sources(plan), plan.request.outages) == (("pytorch", "nvidia"), ())


@pytest.mark.parametrize("fault", [*SEEN_AT_ONCE, "lacks it"])
def test_pytorchs_index(world, fault):
    if fault != "lacks it":
        world.index("1.12.1", "11.3")
    world.pytorch.fault = fault
    world.write("torch==1.12.1+cu113")
    plan = world.surveyed()
    assert (plan.torch.version, plan.torch.source) == ("1.13.1", "pypi")
    assert plan.warnings[0].startswith("the plan takes nothing from pytorch, as it ")
    assert "--fresh" in plan.deviations[0].why
    assert any("1.12.1 for CUDA 11.3 (pytorch) -> 1.13.1" in line for line in world.said)


@pytest.mark.parametrize("fault", ["hangs", "forbids", "forbids files"])
def test_resolve_keeps_its_plan_and_says_why_that_is_not_pinned(world, fault):
    world.index("1.12.1", "11.3")
    world.pytorch.fault = fault
    world.write("torch==1.12.1+cu113")
    said = cli("resolve", world.repo, "--gpu", "3090").stdout
    assert "not pinned (pytorch: it " in said and "`envsolve install` plans around" in said
    assert read_plan(world.repo).torch.source == "pytorch"


def test_conda_is_told_of_the_planned_cuda_and_not_of_this_machines(world, tmp_path):
    program(tmp_path / "conda", 'echo "$CONDA_OVERRIDE_CUDA" > "$4"')
    world.write("torch==2.11.0", **EXTENSION)
    Conda(envsolve.resolve(world.repo, gpu="H100"), None, ()).run("create", tmp_path / "told")
    assert (tmp_path / "told").read_text() == "13.0\n"


def test_an_index_that_lacks_one_file_still_gives_the_authors_torch(world):
    world.index("1.11.0", "11.3")
    world.index("1.12.1", "11.6")
    world.write("torch==1.12.1+cu113")
    assert world.surveyed().recipe.torch == ("torch==1.12.1+cu116",)


@pytest.mark.parametrize("fault", SEEN_AT_ONCE)
def test_nvidias_channel(world, fault):
    world.nvidia.fault = fault
    world.write("torch==2.0.1", **EXTENSION)
    plan = world.surveyed()
    assert (plan.torch.version, sources(plan)) == ("2.1.2", ("pypi", "conda-forge"))
    assert world.nvidia.url not in (world.repo / ".envsolve/envsolve.json").read_text()


def test_all_at_once_and_then_afresh(world):
    world.write("torch==1.12.1+cu113", **EXTENSION)
    world.nvidia.fault = "forbids"
    assert sources(world.surveyed()) == ("pypi", "conda-forge")
    assert resolved(world.repo, "--offline")["torch"]["version"] == "2.1.2"
    assert resolved(world.repo, "--offline", "--fresh")["torch"]["source"] == "pytorch"


@pytest.mark.parametrize("flags", [("--torch", "1.12.1"), ("--strict",)])
def test_what_the_user_insists_on_stays(world, flags):
    world.write("torch==1.12.1+cu113")
    plan = world.surveyed(*flags)
    assert plan.torch.version == "1.12.1"
    assert any("There is no way around it" in line for line in world.said)


def test_no_source_is_blamed_while_the_whole_network_is_down(world, monkeypatch):
    monkeypatch.setenv("UV_INDEX_URL", world.pages.url)
    world.pytorch.fault = world.pages.fault = world.nvidia.fault = "hangs up"
    world.write("torch==1.12.1+cu113", **EXTENSION)
    assert world.surveyed().request.outages == ()


@pytest.mark.parametrize(
    ("option", "fault", "kept"),
    [
        ("--extra-index-url", "hangs", False),
        ("--extra-index-url", "forbids", True),  # as it does for any name that it lacks
        ("--find-links", "forbids", False),
    ],
)
def test_the_repos_own_index(world, option, fault, kept):
    world.pages.fault = fault
    world.write(f"{option} {world.pages.url}/own\ntorch==2.5.1")
    assert bool(world.surveyed().recipe.packages.indexes) is kept


@pytest.mark.parametrize("fault", ["", *FAULTS, "lacks it"])
def test_a_page_of_wheels(world, fault):
    world.quick() if fault != "lacks it" else world.pages.page("cu124.html")
    world.box.publish("quick", "1.0", {"setup.py": ""}, sdist=True)
    world.pages.fault = fault
    world.write("torch==2.5.1\nquick")
    [quick] = world.surveyed().recipe.packages.companions
    assert (quick.wheel, quick.source.url.endswith(".whl")) == (not fault, not fault)


@pytest.mark.parametrize(
    ("repo", "imported", "route"),
    [
        ("makers/tool.git", True, "wheel"),
        ("makers/tool.git@v1.0", True, "wheel"),
        ("makers/tool.git@0123abc", True, "git"),
        ("someone/tool.git", True, "git"),
        ("someone/tool.git", False, None),
    ],
)
def test_a_git_repo_gives_way_only_to_its_own_release_or_where_it_is_not_used(
    world, repo, imported, route
):
    world.box.publish(
        "tool", "1.0", "", metadata=["Project-URL: Source, https://h.org/makers/tool"]
    )
    world.write(f"torch==2.5.1\ntool @ git+{world.pages.url}/{repo}")
    (world.repo / "train.py").write_text("import torch" + (", tool" if imported else ""))
    plan = world.surveyed()
    assert next((one.route for one in plan.packages if one.name == "tool"), None) == route
    assert not any(item.required for item in plan.left_out)
    assert "git" not in str(plan.recipe.packages.requirements)


def after(world, step, stage, *flags, checks="test kernel"):
    """Yield the plans that are tried in turn, if setup stops at that step."""
    resolved(world.repo, "--offline", *flags)
    stored = StoredPlan(world.repo / ".envsolve")
    failure = Failure(stage=stage, kind="stopped", name=step, detail=f"failed: {checks}")
    search, tried = search_for(stored.plan, world.box.prefix, failure), set()
    while proposal := search.propose(lambda change: change not in tried):
        tried.update(proposal)
        yield stored.planned_for(
            changes.applied(proposal, stored.plan.request)[0], keep_toolchain=False
        )


@pytest.mark.parametrize(("step", "stage"), [("conda", "environment"), ("toolchain", "build")])
def test_a_toolkit_that_cannot_be_installed_or_fails_its_kernel(world, step, stage):
    world.write("torch==2.0.1", **EXTENSION)
    assert sources(next(after(world, step, stage))) == ("pypi", "conda-forge")
    world.write("torch==2.1.2", **EXTENSION)
    plan = next(after(world, step, stage, "--fresh"))
    assert (plan.torch.version, plan.toolkit.version) == ("2.1.2", "12.2")


def test_a_compiler_that_fails_its_check_is_not_the_toolkits_fault(world):
    world.write("torch==2.0.1", **EXTENSION)
    assert list(after(world, "toolchain", "build", checks="compiler, test kernel")) == []


def test_conda_forges_torch_gives_way_to_pytorchs(world):
    world.index("1.11.0", "11.3")
    world.write("torch==1.11.0")
    assert next(after(world, "conda", "environment")).recipe.torch == ("torch==1.11.0+cu113",)


def test_without_conda_forge_an_installed_python_serves(world, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    world.forge.fault = "hangs up"
    world.write("torch==2.5.1")
    assert next(after(world, "conda", "environment")).recipe.manager == "venv"


def test_pypis_torch_is_given_up_only_where_the_mirror_lacks_it(world):
    world.index("2.4.1", "11.8")
    world.write("torch==2.5.1")
    assert list(after(world, "torch", "packages")) == []
    world.write("torch==2.4.1")
    assert next(after(world, "torch", "packages", "--fresh")).torch.source == "pytorch"


def test_a_full_disk_is_no_sources_fault(world):
    world.write("torch==1.12.1+cu113")
    stopped = Failure(stage="packages", kind="stopped", name="torch", detail="torch")
    full = Failure(stage="packages", kind="stopped", name="disk-full", detail="full")
    plan = envsolve.resolve(world.repo, gpu="3090")
    assert proposed(search_for(plan, world.box.prefix, full, stopped)) == []


def test_install_ends_ready_though_a_download_breaks_off(world):
    world.index("2.7.1", "12.8")
    world.box.publish("torch", "2.8.0", torch("2.8.0", "12.8"))
    world.pytorch.fault = "cuts files"
    world.write("torch==2.7.1")
    resolved(world.repo, "--offline", "--python", PYTHON, gpu="sm_120")
    alone = subprocess.run(
        ["bash", world.repo / ".envsolve/setup.sh"], capture_output=True, text=True
    )
    assert "`envsolve install` plans around a source that fails" in alone.stderr

    report = world.install(gpu="sm_120")
    assert report["ready"], world.said
    assert report["retries"] == ["with nothing from pytorch, as it could not be installed"]
    assert read_plan(world.repo).torch.version == "2.8.0"


@pytest.mark.parametrize("broken", [False, True])
def test_a_published_wheel_is_pinned_by_its_hash_and_must_load(world, broken):
    code = "raise ImportError('_C.so: undefined symbol: _ZN3c106detail')" if broken else ""
    world.quick(**{"__init__.py": code})
    built = wheel(world.repo.parent, "quick", "1.0", files={"quick.py": ""})
    backend = f"""import shutil
def build_wheel(folder, *_, **__):
    return shutil.copy("{built}", folder).split("/")[-1]
"""
    system = "[build-system]\nrequires = []\nbuild-backend = 'own'\nbackend-path = ['.']"
    world.box.publish("quick", "1.0", {"pyproject.toml": system, "own.py": backend}, sdist=True)
    world.write("torch==2.5.1\nquick")
    assert world.install()["ready"], world.said
    listed = (world.repo / ".envsolve/requirements.txt").read_text()
    assert ("quick-1.0%2Bpt25-py3-none-any.whl#sha256=" in listed) is not broken
    assert ("it does not load: undefined symbol" in world.said) is broken


@pytest.mark.parametrize("layout", ["an index for several torches", "a release's file"])
def test_other_layouts_of_wheels_through_install_lock_and_the_lock(world, tmp_path, layout):
    """As Astral has them, and as GitHub does, which redirects to a signed address."""
    pages = world.pages
    other, own = (
        wheel(pages.root / "files", "quick", f"1.0+cu.12.4.torch.{n}", files={"quick.py": f"{n}"})
        for n in ("2.6", "2.5")
    )
    pages.page("simple/cu124/quick/", other, own, hashed=True)
    pages.redirects[f"/v1.0/{own.name}"] = f"/files/{own.name}?signature=expires"
    label = "cu.{toolkit}.torch.{minor}"
    place = f'simple/{{cuda}}/{{name}}/"\nlabel = "{label}'
    if layout == "a release's file":
        place = f"v{{version}}/quick-{{version}}+{label}-py3-none-any.whl"
    table = tmp_path / "overlay/packages/wheel_pages.toml"
    table.write_text(table.read_text().replace("{cuda}.html", place))
    world.write("torch==2.5.1\nquick")
    for name, version in (("python", f"{PYTHON}.0"), ("pip", "70.0"), ("uv", "0.99")):
        world.forge.conda("conda-forge", name, version)
    assert world.install()["ready"], world.said
    out = world.repo / ".envsolve"
    locking = cli("lock", out)
    assert locking.exit_code == 0, locking.stderr
    locked = (out / "companions.lock").read_text()
    assert hashlib.sha256(own.read_bytes()).hexdigest() in locked and "signature" not in locked
    said = world.install("--recreate")
    assert (said["ready"], said["retries"]) == (True, []), world.said
    assert next(out.glob("env/lib/*/site-packages/quick.py")).read_text() == "2.5"
