"""PyTorch's index, NVIDIA's channel and installer, and a page of wheels, on loopback.

The index holds PyPI's torch 1.13.1 under the label that PyTorch gives it.
"""

import hashlib
import json
import os
import re
import subprocess
import zipfile
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from envsolve.index.channels import channel_url
from envsolve.index.downloads import download
from envsolve.index.listings import PackageIndex
from envsolve.kb import Knowledge
from envsolve.output import read_plan
from tests.builds import debian_cuda
from tests.builds.nvidia import LABELS, fill_label, write_installer
from tests.builds.test_real_builds import CACHE
from tests.index import wheel
from tests.makers import Maker
from tests.support import cli

pytestmark = pytest.mark.build

PROBE = Path(__file__).parents[2] / "benchmarks/probe"
FLAGS = ("--gpu", "RTX 4090", "--python", "3.10", "--torch", "1.13.1+cu117", "--cuda", "11.8")
STEPS = ("--no-try", "--no-disk-check", "--json")


def labelled(plain, folder, label):
    """Copy a wheel under a local version."""
    name, version, tags = plain.name.split("-", 2)
    old, new = f"{name}-{version}.dist-info/", f"{name}-{version}+{label}.dist-info/"
    folder.mkdir(parents=True, exist_ok=True)
    copy = folder / f"{name}-{version}+{label}-{tags}"
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(copy, "w") as target:
        for member in source.infolist():
            data = source.read(member)
            if member.filename == f"{old}METADATA":
                data = data.replace(
                    b"\nVersion: %s" % version.encode(), f"\nVersion: {version}+{label}".encode()
                )
            elif member.filename == f"{old}RECORD":
                data = re.sub(rb"(/METADATA),.*", rb"\1,,", data).replace(
                    old.encode(), new.encode()
                )
            member.filename = member.filename.replace(old, new)
            target.writestr(member, data, compresslevel=1)
    return copy


@pytest.fixture(scope="module")
def served():
    """What is served takes minutes to make, so it is kept."""
    root = CACHE / "served"
    with Maker(root / "pytorch") as pytorch, Maker(root / "nvidia") as nvidia:
        if not (root / "done").exists():
            index = PackageIndex.configured()
            file = "torch-1.13.1-cp310-cp310-manylinux1_x86_64.whl"
            link = next(one.link for one in index.releases("torch") if one.filename == file)
            plain = download(link.url, link.sha256, {})
            pytorch.page("whl/cu117/torch/", labelled(plain, pytorch.root / "whl/cu117", "cu117"))
            plain.unlink()
            home = debian_cuda.unpack(CACHE / "cuda-11.8")
            for label in LABELS:
                fill_label(nvidia, home, label)
            write_installer(nvidia, home)
            (root / "done").touch()
        yield pytorch, nvidia


@pytest.fixture
def makers(served, tmp_path, monkeypatch):
    pytorch, nvidia = served
    (file := tmp_path / "overlay/toolchain/defaults.toml").parent.mkdir(parents=True)
    entry = f'id = "torch-index"\nvalue = "{pytorch.url}/whl"\nwhy = "a test"\nsource = "a test"'
    file.write_text(f"format = 1\n[[entry]]\n{entry}\n")
    # So that PyPI's own torch 1.13.1 is not for the planned Python.
    key = "1.13.1", "11.7", "pypi", "linux-64"
    build = next(one for one in Knowledge().torch_builds if one.key == key)
    builds = {"format": 1, "entry": [replace(build, pythons=("3.9",))]}
    file.with_name("torch_builds.json").write_bytes(msgspec.json.encode(builds))
    forge = {"conda-forge": channel_url("conda-forge").rpartition("/")[0]}
    mirrors = {"channel_alias": nvidia.url, "custom_channels": forge}
    (tmp_path / "condarc").write_text(json.dumps(mirrors))
    monkeypatch.setenv("ENVSOLVE_KNOWLEDGE", str(tmp_path / "overlay"))
    monkeypatch.setenv("CONDARC", str(tmp_path / "condarc"))
    monkeypatch.setenv("PROXY_DEV_NVIDIA", f"{nvidia.url}/")  # cudatoolkit-dev's own variable
    monkeypatch.delenv("ENVSOLVE_OFFLINE")
    with Maker(tmp_path / "pages") as pages:
        yield pages


def installed(repo, *flags):
    result = cli("install", repo, *flags, *STEPS)
    report = json.loads(result.stdout)
    assert (report["ready"], report["retries"]) == (True, []), result.stderr
    return repo / ".envsolve"


def from_the_lock(out, prefix):
    """Lock, and have setup.sh make a second environment from that. Return its checks."""
    result = cli("lock", out)
    assert result.exit_code == 0, result.stderr
    variables = os.environ | {"ENVSOLVE_PREFIX": str(prefix)}
    done = subprocess.run(
        ["bash", out / "setup.sh", "--json"], env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-4000:]
    report = json.loads(done.stdout.splitlines()[-1])
    assert report["ready"], report["summary"]
    return {check["name"]: check["detail"] for check in report["checks"]}


@pytest.fixture
def paper(make_repo):
    own = {name: (PROBE / name).read_text() for name in ("setup.py", "probe.cu")}
    return make_repo(own | {"train.py": "import torch, probe_cuda\n"}, "paper")


@pytest.mark.parametrize(
    ("cuda", "python", "torch", "source"),
    [
        ("11.3", "3.7", "1.11.0", "conda-forge"),
        *((cuda, "3.9", "1.13.1", "pypi") for cuda in ("11.1", "11.4", "11.5", "11.6", "11.7")),
    ],
)
def test_each_nvcc_11_through_install_and_the_lock(
    makers, paper, tmp_path, cuda, python, torch, source
):
    stack = "--gpu", "RTX 3090", "--python", python, "--torch", torch, "--cuda", cuda
    out = installed(paper, *stack, "--sources", "pypi,conda-forge,nvidia")
    plan = read_plan(out)
    assert (plan.torch.source, plan.toolkit.source) == (source, "nvidia")
    assert (out / "env/pkgs/cuda-toolkit/bin/nvcc").exists() == (cuda == "11.1")
    checks = from_the_lock(out, tmp_path / "second")
    assert "sm_86" in str(checks) and checks["nvcc"].startswith(cuda)


def test_each_route_through_install_lock_and_the_lock(makers, paper, make_repo, tmp_path):
    out = installed(paper, *FLAGS)
    plan = read_plan(out)
    assert (plan.torch.source, plan.toolkit.source) == ("pytorch", "nvidia")

    built = {
        file.name: file.read_bytes() for file in out.glob("env/lib/python3.10/*/probe_cuda*.so")
    }
    tag = "cp310-cp310-linux_x86_64"
    ready = wheel(makers.root / "files", "probe", "1.0+pt113cu117", files=built, tag=tag)
    checks = from_the_lock(out, tmp_path / "second")
    assert "sm_86" in str(checks) and checks["nvcc"].startswith("11.8")
    assert "torch==1.13.1+cu117 \\\n    --hash" in (out / "requirements.lock").read_text()

    page = makers.page("probe/torch-1.13.1+cu117.html", ready)
    files = {"README.md": f"```\npip install torch\npip install probe -f {page}\n```\n"}
    user = make_repo(files | {"train.py": "import torch, probe_cuda\n"}, "user")
    out = installed(user, *FLAGS[:-2])
    assert read_plan(out).toolkit is None
    from_the_lock(out, tmp_path / "third")
    assert (
        f"#sha256={hashlib.sha256(ready.read_bytes()).hexdigest()}"
        in (out / "companions.lock").read_text()
    )
