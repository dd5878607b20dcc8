"""The conda channels and PyTorch's index that the machine under Wine installs from, as folders.

Python and what it needs are conda-forge's own packages. The others stand in: uv is PyPI's, a
toolkit is the stand-in for nvcc, and torch is PyPI's build for the CPU under a CUDA label.
"""

import asyncio
import io
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
import zipfile
from pathlib import Path

import rattler
from rattler.index import index_fs

from envsolve.index.channels import channel_url

TORCHES = (
    ("1.11.0", "11.3", "3.8"),
    ("1.12.1", "11.3", "3.9"),
    ("2.7.1", "12.6", "3.12"),
    ("2.8.0", "12.6", "3.12"),
)
LIBRARIES = ("libcublas-dev", "libcusparse-dev", "libcusolver-dev", "libcurand-dev")


def from_conda_forge(*specs):
    channels, platforms = [channel_url("conda-forge")], ["win-64", "noarch"]
    system = rattler.PackageName("__win"), rattler.Version("10"), rattler.BuildString("0")
    virtual = [rattler.GenericVirtualPackage(*system)]
    return asyncio.run(
        rattler.solve(channels, specs, platforms=platforms, virtual_packages=virtual)
    )


def wheel_of(spec, python="3.12"):
    """Return PyPI's wheel for Windows, opened."""
    with tempfile.TemporaryDirectory() as folder:
        words = ["--no-deps", "--platform=win_amd64", f"--python-version={python}", spec]
        subprocess.run(
            [sys.executable, "-m", "pip", "download", "-qq", *words], cwd=folder, check=True
        )
        return zipfile.ZipFile(next(Path(folder).iterdir()))


def conda_package(channel, name, version, files=(), build="0"):
    files = dict(files)
    index = {"name": name, "version": version, "build": build, "build_number": 0, "depends": []}
    files["info/files"] = "\n".join(files).encode()
    files["info/index.json"] = json.dumps(index | {"subdir": "win-64"}).encode()
    (channel / "win-64").mkdir(parents=True, exist_ok=True)
    path = channel / "win-64" / f"{name}-{version}-{build}.tar.bz2"
    with tarfile.open(path, "w:bz2", compresslevel=1) as archive:
        for member, data in files.items():
            entry = tarfile.TarInfo(member)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


def make_channels(root, launcher):
    forge, nvidia = root / "conda-forge", root / "nvidia/label/cuda-11.3.1"
    for python in {python for _, _, python in TORCHES}:
        for record in from_conda_forge(f"python={python}", "pip"):
            (forge / record.subdir).mkdir(parents=True, exist_ok=True)
            urllib.request.urlretrieve(record.url, forge / record.subdir / record.file_name)
    uv = wheel_of("uv")
    program = next(name for name in uv.namelist() if name.endswith("/uv.exe"))
    version = re.match(r"uv-(.*)\.data", program)[1]
    conda_package(forge, "uv", version, {"Library/bin/uv.exe": uv.read(program)})
    for channel, name, release, folder in (
        (forge, "cuda-nvcc_win-64", "12.6", "Library/bin"),
        (nvidia, "cuda-nvcc", "11.3", "bin"),
    ):
        files = {f"{folder}/nvcc.exe": launcher, f"{folder}/release.txt": release.encode()}
        conda_package(channel, name, release, files)
    for name in ("cuda-version", *LIBRARIES):
        conda_package(forge, name, "12.6")
    for name in ("cuda-toolkit", "cuda-cudart"):
        conda_package(nvidia, name, "11.3")
    for channel in (forge, nvidia):
        (channel / "noarch").mkdir(exist_ok=True)
        asyncio.run(index_fs(channel, write_zst=False, write_shards=False))


def make_torch_index(root):
    for version, cuda, python in TORCHES:
        label, tag = "cu" + cuda.replace(".", ""), "cp" + python.replace(".", "")
        path = root / label / "torch" / f"torch-{version}+{label}-{tag}-{tag}-win_amd64.whl"
        path.parent.mkdir(parents=True, exist_ok=True)
        with wheel_of(f"torch=={version}", python) as old, zipfile.ZipFile(path, "w") as new:
            _relabel(old, new, version, cuda, f"{version}+{label}")


def _relabel(old, new, version, cuda, labelled):
    """Headers and static libraries are left out: nothing here could compile against them."""
    changes = {
        "METADATA": (rb"(?m)^Version: \S+", f"Version: {labelled}"),
        "torch/version.py": (rb"\Z", f"__version__, cuda = {labelled!r}, {cuda!r}\n"),
        "torch/utils/cpp_extension.py": (rb"torch\.cuda\._is_compiled\(\)", "True"),
    }
    record = f"torch-{labelled}.dist-info/RECORD"
    for name in old.namelist():
        if not re.search(r"^torch/(include|bin|test)/|\.lib$|/RECORD$", name):
            data = old.read(name)
            for pattern, text in (change for end, change in changes.items() if name.endswith(end)):
                data = re.sub(pattern, text.encode(), data)
            new.writestr(name.replace(f"torch-{version}.", f"torch-{labelled}."), data)
    new.writestr(record, "".join(f"{name},,\n" for name in (*new.namelist(), record)))


def make(root, launcher):
    shutil.rmtree(root, ignore_errors=True)
    make_channels(root, launcher)
    make_torch_index(root / "whl")
