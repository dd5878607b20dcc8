"""`install` from start to end: a real Python, the real uv, and a loopback index."""

import json
import os
import subprocess
import sys

import pytest
import uv

from tests.support import cli, program

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-in for conda is a shell script")

CONDA = f"""
'{sys.executable}' -m venv --without-pip "$4" && ln -s '{uv.find_uv_bin()}' "$4/bin/uv"
cd "$4"/lib/python*/site-packages && touch pip.py # it is asked only for its settings
"""
TORCH = {
    "torch/__init__.py": "from types import SimpleNamespace as S\n__version__ = '2.5.1'\n"
    "version, cuda = S(cuda='12.4'), S(is_available=lambda: False)",
    "torch/utils/cpp_extension.py": "CUDA_HOME = None",
}


def test_each_failed_start_is_repaired_and_the_plan_keeps_it(box, tmp_path, monkeypatch):
    for tool in ("pip", "setuptools", "wheel", "ninja", "packaging", "numpy"):
        box.publish(tool, "1.26" if tool == "numpy" else "70.0", {f"{tool}/__main__.py": ""})
    box.publish("torch", "2.5.1", TORCH)
    box.publish("hub", "0.5", "old = 1")
    box.publish("hub", "1.0", "")
    box.publish("engine", "1.0", {"runtime.py": ""})
    code = "import runtime\nfrom hub import old"
    box.publish("user", "1.0", code, "hub", 'engine; extra == "cpu"')
    (box.repo / "requirements.txt").write_text("torch==2.5.1\nuser\n")
    (box.repo / "train.py").write_text("import user\n")
    program(tmp_path / "conda", CONDA)
    monkeypatch.setenv("ENVSOLVE_CONDA", str(tmp_path / "conda"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("UV_INDEX_URL", box.url)
    flags = ["--gpu", "sm_86", "--python", "{}.{}".format(*sys.version_info), "--entry", "train.py"]
    flags += ["--sources", "pypi,conda-forge", "--no-disk-check", "--json"]

    result = cli("install", box.repo, *flags)

    assert json.loads(result.stdout)["ready"], result.stderr
    out = box.repo / ".envsolve"
    repairs = json.loads((out / "envsolve.json").read_text())["request"]["repairs"]
    assert [repair["requirement"] for repair in repairs] == ["engine", "hub<=0.5"]
    fresh = os.environ | {"ENVSOLVE_PREFIX": str(tmp_path / "second")}
    assert subprocess.run(["bash", out / "setup.sh"], env=fresh).returncode == 0
