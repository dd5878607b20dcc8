"""Repos to pin and install from the loopback registry, with a real Python and the real uv."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import uv

from tests import index
from tests.support import cli, program

PYTHON = "{}.{}".format(*sys.version_info)
FLAGS = ("--gpu", "sm_86", "--python", PYTHON, "--sources", "pypi,conda-forge")
CONDA = f"""
echo "$@" >>"$0.log"
[ "$1" = create ] || exit 0
'{sys.executable}' -m venv --without-pip "$4" && ln -s '{uv.find_uv_bin()}' "$4/bin/uv"
cd "$4"/lib/python*/site-packages && touch pip.py # it is asked only for its settings
"""
# A backend that needs no setuptools. It packs the module that is named as its package is.
BACKEND = """import os, zipfile
def build_wheel(folder, *_, editable=False, **__):
    with zipfile.ZipFile(f"{folder}/NAME-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("NAME.pth", os.getcwd()) if editable else wheel.write("NAME.py")
        head = "Metadata-Version: 2.1\\nName: NAME\\nVersion: 1\\nRequires-Dist: absent\\n"
        wheel.writestr("NAME-1.dist-info/METADATA", head)
        wheel.writestr("NAME-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("NAME-1.dist-info/entry_points.txt", "[console_scripts]\\nNAME = NAME:main")
        wheel.writestr("NAME-1.dist-info/RECORD", "")
    return "NAME-1-py3-none-any.whl"
def build_editable(folder, settings, *_):
    assert settings == {"editable_mode": "compat"}
    return build_wheel(folder, editable=True)
"""


def package(name):
    """The files of a package that builds by itself."""
    system = "[build-system]\nrequires = []\nbuild-backend = 'own'\nbackend-path = ['.']\n"
    return {
        "pyproject.toml": f"{system}[project]\nname = '{name}'\nversion = '1'\n",
        "own.py": BACKEND.replace("NAME", name),
        f"{name}.py": "def main():\n    print('ran')\n",
    }


class Papers:
    def __init__(self, registry, make_repo, folder, monkeypatch):
        self.registry, self.make_repo, self.folder = registry, make_repo, folder
        for tool in ("pip", "setuptools", "wheel", "ninja", "packaging"):
            self.publish(tool, "70.0", {f"{tool}/__main__.py": ""})
        for name, version in (("python", f"{PYTHON}.1"), ("pip", "25"), ("uv", "0.12")):
            registry.conda(name, version, ["zlib"])
        program(folder / "conda", CONDA)
        monkeypatch.setenv("ENVSOLVE_CONDA", str(folder / "conda"))
        monkeypatch.setenv("UV_INDEX_URL", f"{registry.url}/simple")
        monkeypatch.delenv("ENVSOLVE_OFFLINE")

    def publish(self, name, version, code="", *requires, date="2020-01-01", **more):
        files = {f"{name}/__init__.py": code} if isinstance(code, str) else code
        with tempfile.TemporaryDirectory() as scratch:
            if more.pop("sdist", False):
                path = index.publish_sdist(Path(scratch), name, version, files)
            else:
                path = index.wheel(Path(scratch), name, version, *requires, files=files, **more)
            self.registry.publish(name, path.name, path.read_bytes(), date)

    def repo(self, *lines, code="", name="repo", **files):
        own = {"requirements.txt": "\n".join(lines), "train.py": code or "print(1)"}
        return self.make_repo(own | {"README.md": "`python train.py`"} | files, name)

    def resolve(self, repo, *flags):
        result = cli("resolve", repo, *FLAGS, *flags)
        assert result.exit_code == 0, result.stderr
        return result

    def install(self, repo, *flags):
        result = cli("install", repo, *FLAGS, "--no-disk-check", "--no-try", "--json", *flags)
        assert json.loads(result.stdout).get("ready"), result.stderr
        return result


def listed(repo):
    """The versions in requirements.txt, but for the build tools and envsolve's own."""
    lines = (repo / ".envsolve/requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if "==" in line and line[0] != "#")
    return {name: v for name, v in pins.items() if v != "70.0" and "envsolve" not in name}


def installed(prefix):
    stems = (info.stem.split("-") for info in prefix.glob("lib/*/site-packages/*.dist-info"))
    return {name: v for name, v in stems if v != "70.0" and "envsolve" not in name}


def snapshot(repo):
    """The written files, without logs and the environment."""
    folder = repo / ".envsolve"
    return {
        p: p.read_bytes()
        for p in (*folder.glob("[!.]*"), *folder.glob("packages/*"))
        if p.is_file()
    }


def uv_install(prefix, file, cwd):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    command = [uv.find_uv_bin(), "pip", "install", "--python", prefix, "-r", file]
    subprocess.run(command, cwd=cwd, check=True)
    return prefix / "bin/python"
