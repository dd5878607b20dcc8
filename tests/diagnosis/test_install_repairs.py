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


@pytest.fixture
def install(box, tmp_path, monkeypatch):
    for tool in ("pip", "setuptools", "wheel", "ninja", "packaging", "numpy"):
        box.publish(tool, "1.26" if tool == "numpy" else "70.0", {f"{tool}/__main__.py": ""})
    box.publish("torch", "2.5.1", TORCH)
    box.publish("hub", "0.5", "old = 1")
    box.publish("hub", "1.0", "")
    program(tmp_path / "conda", CONDA)
    monkeypatch.setenv("ENVSOLVE_CONDA", str(tmp_path / "conda"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("UV_INDEX_URL", box.url)
    flags = ["--gpu", "sm_86", "--python", "{}.{}".format(*sys.version_info), "--entry", "train.py"]
    flags += ["--sources", "pypi,conda-forge", "--no-disk-check", "--json"]

    def run():
        result = cli("install", box.repo, *flags)
        assert json.loads(result.stdout)["ready"], result.stderr
        plan = json.loads((box.repo / ".envsolve/envsolve.json").read_text())
        return [repair["requirement"] for repair in plan["request"].get("repairs", ())]

    return run


def test_each_failed_start_is_repaired_and_the_plan_keeps_it(box, install, tmp_path):
    box.publish("engine", "1.0", {"runtime.py": ""})
    code = "import runtime\nfrom hub import old"
    box.publish("user", "1.0", code, "hub", 'engine; extra == "cpu"')
    (box.repo / "requirements.txt").write_text("torch==2.5.1\nuser\n")
    (box.repo / "train.py").write_text("import user\n")

    assert install() == ["engine", "hub<=0.5"]
    fresh = os.environ | {"ENVSOLVE_PREFIX": str(tmp_path / "second")}
    assert subprocess.run(["bash", box.repo / ".envsolve/setup.sh"], env=fresh).returncode == 0


@pytest.fixture
def late(box):
    """A dependency that wants an older `hub`, but only in a call that the script makes late."""
    box.publish("user", "1.0", "def log():\n    from hub import old", "hub")
    (box.repo / "requirements.txt").write_text("torch==2.5.1\nuser\n")
    return box.repo / "train.py"


def test_a_failed_trial_is_repaired(late, install):
    late.write_text("import user\nlines = open('data/train.txt').readlines()\nuser.log()\n")
    assert install() == ["hub<=0.5"]


def test_a_real_run_says_what_it_died_of_and_the_next_install_repairs_that(box, late, install):
    late.write_text(
        "import sys, user\nif sys.argv[1:]:\n    user.log()\nassert 'x' not in sys.argv\n"
    )
    assert install() == []
    command = [box.repo / ".envsolve/env/bin/python", late, "late"]
    said = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert said[-2].startswith("ImportError: cannot import name 'old'")
    assert said[-1].startswith(
        "envsolve: this release of hub has no hub.old. Run `envsolve install`"
    )
    assert install() == ["hub<=0.5"]
    assert subprocess.run(command).returncode == 0
    own = subprocess.run([*command[:2], "x"], capture_output=True, text=True)
    assert own.stderr.splitlines()[-1] == "AssertionError"


def test_requirements_that_setup_py_computes_are_asked_of_its_backend(box, install):
    backend = """import runpy, types
def write(folder):
    lines = "".join(f"Requires-Dist: {line}\\n" for line in runpy.run_path("setup.py")["NEEDS"])
    __import__("os").mkdir(f"{folder}/paper-1.dist-info")
    open(f"{folder}/paper-1.dist-info/METADATA", "w").write(lines)
__legacy__ = types.SimpleNamespace(prepare_metadata_for_build_wheel=write)
"""
    files = {"setuptools/__init__.py": "setup = dict", "setuptools/build_meta.py": backend}
    box.publish("setuptools", "70.1", files)
    (box.repo / "requirements.txt").write_text("torch==2.5.1\n")
    (box.repo / "train.py").write_text("import torch\n")
    (box.repo / "setup.py").write_text(
        "import json, setuptools\n"
        """NEEDS = json.loads('["hub<1", "torch<2", "absent; os_name == \\\\"nt\\\\""]')\n"""
        "setuptools.setup(name='paper', install_requires=NEEDS)\n"
    )
    assert install() == ["hub<1"]
