"""Every route of torch, the toolkit and the companions installs from its lock, on loopback."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import venv
import zipfile

import pip
import pytest

from envsolve.locking.locks import FILES, lock
from envsolve.model import private
from envsolve.model.errors import InputError
from envsolve.model.plan.packages import Companion
from envsolve.model.project import Evidence, Index
from envsolve.output import read_plan
from tests.index import serve, wheel
from tests.setup import step as steps
from tests.setup.test_packages import DATE, env  # noqa: F401

OWN_CONDA = [sys.executable, "-m", "envsolve.locking.own_conda"]
CONDAS = [OWN_CONDA, *([program] for program in ("micromamba", "conda") if shutil.which(program))]
FROM_CONDA = ("lang=3.10", "pytorch=2.1.2=cuda121*", "makers/label/one::nvcc=12.1")


def page(*wheels, hashed):
    """Write the listing of the folder that holds these wheels."""
    links = ""
    for path in wheels:
        fragment = f"#sha256={hashlib.sha256(path.read_bytes()).hexdigest()}" if hashed else ""
        links += f'<a href="{path.name.replace("+", "%2B")}{fragment}">{path.name}</a>\n'
    (wheels[0].parent / "index.html").write_text(links)


def hashes(out):
    entries = re.findall(r"(?m)^(\w.*?) \\\n((?: +--hash.*\n)+)", (out / FILES[2]).read_text())
    return {pin: re.findall(r"sha256:(\w+)", sums) for pin, sums in entries}


def sources(env):  # noqa: F811
    """Run the step that installs the companions' wheels, and what the lock lists after them."""
    (env.prefix / "pip").symlink_to(pip.__path__[0])
    done = env.run(*steps.command(env.out, env.prefix, "sources"))
    assert (done.returncode, "warning" in done.stderr) == (0, False), done.stderr
    return dict(path.stem.split("-") for path in env.site.glob("*.dist-info"))


@pytest.fixture(params=["hashes", "no hashes"])
def pytorch(request, registry, tmp_path):
    """The recipe of a torch from PyTorch's index. PyPI has other builds of the same versions."""
    root, hashed = tmp_path / "cu118", request.param == "hashes"
    tags = ("py3-none-manylinux1_x86_64", "py3-none-manylinux2014_aarch64", "py3-none-win_amd64")
    for name, version in (
        ("torch", "2.1.2+cu118"),
        ("torchvision", "0.16.2+cu118"),
        ("torchaudio", "2.1.2"),
    ):
        files = {f"{name}.py": "BUILD = 'cu118'"}
        page(*(wheel(root / name, name, version, files=files, tag=t) for t in tags), hashed=hashed)
    registry.wheel("torchvision", "0.16.2", ["torch==2.1.2"])
    registry.wheel("torchaudio", "2.1.2", ["torch==2.1.2"])
    registry.wheel("models", "1.0", ["torchvision"])
    with serve(root) as url:
        yield {
            "conda": (),
            "torch": ("torch==2.1.2+cu118", "torchaudio==2.1.2"),
            "torch_index": url,
        }


def test_torch_from_pytorchs_index(env, pytorch):  # noqa: F811
    lock(env.plan("models", recipe=pytorch, as_of=DATE, family=("torchvision==0.16.2",)).out)
    assert len(hashes(env.out)) == 4
    assert "torch" not in (env.out / "companions.lock").read_text()
    assert env.setup()["torchvision"] == "0.16.2+cu118"
    for name in ("torch", "torchvision", "torchaudio"):
        assert "cu118" in (env.site / f"{name}.py").read_text()


def test_a_windows_plan_locks_the_windows_wheel(write_plan, pytorch, tmp_path):
    lock(out := write_plan(recipe=pytorch, platform="win-64"))
    (file,) = tmp_path.glob("cu118/torch/*win_amd64.whl")
    assert hashes(out)["torch==2.1.2+cu118"] == [hashlib.sha256(file.read_bytes()).hexdigest()]


def test_a_torch_that_changed_since_the_lock_is_refused(env, pytorch, tmp_path):  # noqa: F811
    lock(env.plan(recipe=pytorch).out)
    for file in tmp_path.glob("cu118/torch/*.whl"):
        with zipfile.ZipFile(file, "a") as archive:
            archive.writestr("more.py", "")
    assert "Hash mismatch" in env.attempt(UV_NO_CACHE="1").stderr


def test_an_earlier_lock_with_torch_among_the_sources(env, pytorch):  # noqa: F811
    env.plan(recipe=pytorch)
    header = f"# envsolve-input: {read_plan(env.out).digest}\n"
    links = f"--find-links {pytorch['torch_index']}/torch/\n"
    (env.out / "requirements.lock").write_text(header + links)
    further = "torch==2.1.2+cu118\ntorchaudio==2.1.2\ntorchvision==0.16.2+cu118\n"
    (env.out / "companions.lock").write_text(header + further)
    assert env.setup()["torch"] == "2.1.2+cu118"
    assert sources(env)["torchvision"] == "0.16.2+cu118"


def test_torch_and_the_toolkit_from_pypi(env):  # noqa: F811
    env.index.wheel("nvcc", "13.0")
    lock(env.plan(recipe={"conda": (), "toolkit": ("nvcc==13.*",)}).out)
    env.index.wheel("nvcc", "13.1")
    assert env.setup() == {"torch": "2.1.2", "nvcc": "13.0"}


@pytest.mark.parametrize("hashed", [True, False])
@pytest.mark.parametrize("spec", ["", "==2.0"])
def test_wheels_from_their_makers_page(env, tmp_path, hashed, spec):  # noqa: F811
    folder = tmp_path / "makers"
    page(wheel(folder, "scatter", "2.0+pt21"), wheel(folder, "plain", "1.0+pt21"), hashed=hashed)
    env.index.wheel("scatter", "3.0")
    with serve(folder) as url:
        scatter = Companion(
            name="scatter", requirement=f"scatter{spec}", compiled=False, wheel=True, find_links=url
        )
        index = Index(option="--find-links", url=url, evidence=Evidence("README.md", 1))
        packages = {"companions": (scatter,), "indexes": (index,)}
        lock(env.plan("plain", recipe={"conda": ()}, as_of=DATE, **packages).out)
        assert "plain==1.0+pt21" in hashes(env.out)
        env.setup()
        assert sources(env) == {"torch": "2.1.2", "plain": "1.0+pt21", "scatter": "2.0+pt21"}


def test_a_wheel_from_a_private_path_is_locked_without_it(env, tmp_path_factory):  # noqa: F811
    file = wheel(tmp_path_factory.mktemp("ann"), "mine", "1.0")
    out = env.plan(f"mine @ {file.as_uri()}", recipe={"conda": ()}).out
    with pytest.raises(InputError, match="a path that a lock cannot hold"):
        lock(out)
    private.hide(file.as_uri(), out.parent, secrets := {})
    (out / private.FILE).write_text(json.dumps(secrets))
    lock(out)
    assert file.parent.name not in (out / "requirements.lock").read_text()
    assert env.setup()["mine"] == "1.0"


@pytest.fixture
def dated_words(registry):
    """torch needs a `words` from after the repo's date, and `models` needs torchvision."""
    registry.wheel("words", "1.0")
    registry.wheel("words", "2.0", date="2021-06-01")
    registry.wheel("torchvision", "0.16.2", ["torch==2.1.2"])
    registry.wheel("models", "1.0", ["torchvision", "words"])


@pytest.mark.usefixtures("dated_words")
def test_the_systems_torch(env, tmp_path):  # noqa: F811
    venv.create(system := tmp_path / "system", symlinks=True)
    (site,) = system.glob("lib/*/site-packages")
    with zipfile.ZipFile(wheel(tmp_path, "torch", "2.1.2+own", "words>=2")) as archive:
        archive.extractall(site)
    (env.site / "system.pth").write_text(str(site))
    recipe = {"conda": (), "torch": (), "system_python": str(system / "bin/python")}
    lock(env.plan("models", recipe=recipe, as_of=DATE).out)
    assert env.setup() == {"models": "1.0", "torchvision": "0.16.2", "words": "2.0"}


@pytest.fixture
def conda_torch(registry, dated_words):
    registry.conda("words", "2.0")
    registry.conda("pytorch", "2.1.2", ["words >=2"], build="cuda121_0")
    registry.conda("pytorch", "2.1.2", build="cpu_9")
    registry.conda("nvcc", "12.1", channel="makers/label/one")
    return {"conda": FROM_CONDA, "torch": ()}


def create(conda, prefix, *words):
    variables = os.environ | {"MAMBA_ROOT_PREFIX": f"{prefix}-root"}
    variables |= {"CONDA_PKGS_DIRS": f"{prefix}-pkgs"}
    command = [*conda, "create", "--yes", "--prefix", prefix, *words]
    command += ["--override-channels", "--channel", "conda-forge"]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    return sorted(path.stem for path in prefix.glob("conda-meta/*.json")) or done.stderr


PACKAGES = ["lang-3.10-0", "nvcc-12.1-0", "pytorch-2.1.2-cuda121_0", "words-2.0-0", "zlib-1.2-0"]


@pytest.mark.parametrize("conda", CONDAS, ids=lambda words: words[-1])
@pytest.mark.parametrize("mirrored", [True, False])
def test_torch_and_the_toolkit_from_conda(
    registry, write_plan, conda_torch, tmp_path, monkeypatch, conda, mirrored
):
    if mirrored:
        registry.login = "ann:hunter2"
        mirror = registry.url.replace("//", "//ann:hunter2@")
        (tmp_path / ".condarc").write_text(f"channel_alias: {mirror}\n")
        monkeypatch.setenv("PIP_INDEX_URL", f"{mirror}/simple")
    else:
        monkeypatch.setattr("envsolve.locking.conda.ANACONDA", registry.url)
    lock(out := write_plan("models", recipe=conda_torch, as_of=DATE))
    assert list(hashes(out)) == ["models==1.0", "torchvision==0.16.2", "words==2.0"]
    text = "".join((out / name).read_text() for name in FILES)
    assert bool(re.search("hunter2|127.0.0.1", text)) is not mirrored
    registry.conda("zlib", "1.3")
    assert create(conda, tmp_path / "made", "--file", out / "conda-explicit.lock") == PACKAGES


def test_the_own_conda_takes_the_recipes_specs(conda_torch, tmp_path):
    assert create(OWN_CONDA, tmp_path / "made", *FROM_CONDA) == PACKAGES


def test_the_own_conda_fetches_public_urls_from_the_mirror_and_checks_them(registry, tmp_path):
    url = "https://conda.anaconda.org/conda-forge/linux-64/zlib-1.2-0.tar.bz2"
    file = tmp_path / "explicit.lock"
    file.write_text(f"@EXPLICIT\n{url}#{'0' * 32}\n")
    assert "not the file that was locked" in create(OWN_CONDA, tmp_path / "made", "--file", file)
    file.write_text(f"@EXPLICIT\r\n{url}#{registry.records['zlib-1.2-0.tar.bz2']['md5']}\r\n")
    assert create(OWN_CONDA, tmp_path / "made", "--file", file) == ["zlib-1.2-0"]
