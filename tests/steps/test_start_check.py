"""The start check, in a real venv with a stand-in for torch."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import packaging
import pytest

from envsolve.steps.faults import has_driver
from tests.support import resolved

SITE = "env/lib/python{}.{}/site-packages".format(*sys.version_info)
TORCH = {
    "torch/__init__.py": """from types import SimpleNamespace as N
__version__, version, cuda = "2.1.2+cu121", N(cuda="12.1"), N(is_available=lambda: False)
def zeros(device):
    raise RuntimeError("Found no NVIDIA driver on your system.")""",
    "torch/utils/cpp_extension.py": "CUDA_HOME = None",
}


def distribution(name, version, *requires, code=""):
    info = f"{name}-{version}.dist-info"
    lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    files = {f"{name}/__init__.py": code, f"{info}/METADATA": "\n".join(lines)}
    return files | {f"{info}/RECORD": f"{name}/__init__.py,,\n"}


@pytest.fixture
def check(make_repo, tmp_path):
    """The report of `verify` on a repo, with its exit code and last line."""
    venv.create(tmp_path / "env", symlinks=True)
    (tmp_path / "env/envsolve").mkdir()
    (make_repo(TORCH, SITE) / "packaging").symlink_to(Path(packaging.__file__).parent)

    def run(files, *flags, site=None, limit="60", offline=False):
        repo = make_repo({"requirements.txt": "torch==2.1.2"} | files)
        resolved(repo, "--sources", "pypi,conda-forge", *flags)
        stored = json.loads((file := repo / ".envsolve/envsolve.json").read_text())
        file.write_text(json.dumps(stored | {"recipe": stored["recipe"] | {"offline": offline}}))
        make_repo(site or {}, SITE)
        command = [tmp_path / "env/bin/python", repo / ".envsolve/steps", "verify", "--json"]
        env = os.environ | {"PYTHONPATH": "", "ENVSOLVE_START_TIMEOUT": limit}
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        report = json.loads(done.stdout or pytest.fail(done.stderr))
        assert report == json.loads((tmp_path / "env/envsolve/report.json").read_text())
        last = done.stderr.splitlines()[-1]
        return report | {"code": done.returncode, "said": done.stderr, "last": last}

    return run


def found(report, *keys):
    return [tuple(problem[key] for key in keys) for problem in report["problems"]]


def test_imports_run_and_the_body_does_not(check, tmp_path):
    train = """import os, pathlib, sys
HERE = os.path.dirname(os.path.abspath(__file__))
open(os.path.join(HERE, "trained"), "w")
sys.path.insert(0, os.path.join(HERE, "lib"))
os.environ["BACKEND"] = "fast"
try:
    import absent
except ImportError:
    import net
if sys.version_info[0] < 3:
    import urllib2
os.remove("requirements.txt")
path = pathlib.Path("requirements.txt")
path.unlink()
"""
    net = "import os\nassert os.environ['BACKEND'] == 'fast'\nopen('imported', 'w')"
    report = check({"train.py": train, "lib/net.py": net})
    assert (report["ready"], report["code"]) == (True, 0)
    assert report["starts"] == [{"entry": "train.py", "ok": True, "detail": "its imports work"}]
    made = {path.name for path in (tmp_path / "repo").rglob("*") if ".envsolve" not in path.parts}
    assert made == {"train.py", "lib", "net.py", "requirements.txt"}


@pytest.mark.parametrize("path", ["train.py", "old/parts/net.py"])
def test_it_says_when_no_script_was_checked(check, path):
    report = check({path: "import os"})
    assert ("no script was checked" in report["said"]) == (path != "train.py")


@pytest.mark.parametrize(
    "edit", ["import os\nos.sys.path.append", "from sys import path\npath.append"]
)
def test_any_spelling_of_a_path_edit_runs(check, edit):
    train = f"import os\n{edit}(os.environ.get('UNSET', 'more'))\nimport net"
    assert check({"train.py": train, "more/net.py": ""})["ready"]


def test_each_entry_is_judged_alone_and_all_that_it_lacks_is_named(check):
    files = {
        "demo.py": "import json",
        "test.py": "def main():\n import late\nif __name__ == '__main__':\n main()",
        "train.py": "import net",
        "net/__init__.py": "import first\nfrom .a import b",
        "net/a.py": "import cutout\nb = 1",
    }
    report = check(files, site=distribution("cutout", "2.0", code="import runtime"))
    assert [start["ok"] for start in report["starts"]] == [True, False, False]
    assert found(report, "entry", "module", "importer", "line") == [
        ("test.py", "late", "", 2),
        ("train.py", "first", "", 1),
        ("train.py", "runtime", "cutout", 1),
    ]
    assert (report["ready"], report["code"]) == (False, 1)
    assert "test.py, train.py cannot start" in report["last"]


NO_GPU = pytest.mark.skipif(has_driver(), reason="there is a GPU")
OPTIONS = """import argparse
def configure(args):
    if not vars(args):
        {}
configure(argparse.ArgumentParser().parse_args())"""


@pytest.mark.parametrize(
    "code",
    [
        pytest.param("import torch\ntorch.zeros('cuda')", marks=NO_GPU),
        pytest.param("import torch\nassert torch.cuda.is_available()", marks=NO_GPU),
        "open('data/train.txt')",
        "import os\n_, width = os.popen('stty size', 'r').read().split()",
        "import os\nassert os.path.isdir('checkpoints')",
        "import argparse\np = argparse.ArgumentParser()\np.add_argument('scene')\np.parse_args()",
        OPTIONS.format("raise ValueError('name a task')"),
    ],
)
def test_what_no_environment_holds_is_no_failure_and_hides_none(check, code):
    files = {"train.py": "from net import size\nimport more", "more.py": "import net\nnet.size"}
    assert check(files | {"net.py": code + "\nsize = 1"})["ready"]
    assert found(check(files | {"net.py": code + "\nimport absent"}), "module") == [("absent",)]


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("raise TypeError('descriptors cannot be created')", "error"),
        ("import ctypes\nctypes.CDLL('libabsent.so')", "error"),
        ("import os\nos.abort()", "error"),
        (OPTIONS.format("int('a fault of the code')"), "error"),
        ("import os\nif not os.path.exists('x'):\n raise OSError('build it first')", "error"),
        ("import sys\ntry:\n import absent\nexcept ImportError:\n sys.exit(0)", "missing-module"),
        ("from collections import Gone", "missing-name"),
        ("print 'Python 2'", "error"),
    ],
)
def test_any_other_stop_is_a_failure(check, code, kind):
    report = check({"train.py": "import net", "net.py": code})
    assert (found(report, "kind"), report["code"]) == ([(kind,)], 1)


def test_an_import_that_hangs_is_ended(check):
    report = check({"train.py": "import net", "net.py": "import time\ntime.sleep(600)"}, limit="1")
    assert found(report, "kind") == [("timeout",)]


def test_names_are_looked_up_and_not_called(check):
    net = """import mesh
def load(fast):
    mesh.explode()
    if fast:
        mesh.quick()
    if hasattr(mesh, "newer"):
        mesh.newer()
    return mesh.read_obj()
def unused():
    mesh.old()
class Net:
    def __div__(self, other):
        return mesh.div
"""
    site = distribution("mesh", "2.6", code="def explode():\n raise SystemExit(3)")
    report = check({"train.py": "import net\nnet.load(net.Net)", "net.py": net}, site=site)
    assert found(report, "name", "fatal", "owner", "version", "file", "line") == [
        ("read_obj", True, "mesh", "2.6", "net.py", 8),
        ("quick", False, "mesh", "2.6", "net.py", 5),
        ("old", False, "mesh", "2.6", "net.py", 10),
        ("div", False, "mesh", "2.6", "net.py", 13),
    ]


def test_a_conflict_and_a_drift_are_reported(check):
    site = distribution("jit", "0.5", "arrays<1.24") | distribution("arrays", "2.0")
    report = check({"train.py": "", "requirements.txt": "torch==2.1.2\njit\narrays<2"}, site=site)
    assert found(report, "kind", "importer", "requirement") == [
        ("drift", "", "arrays<2"),
        ("conflict", "jit", "arrays<1.24"),
    ]
    assert (report["ready"], report["code"]) == (False, 1)


def test_the_user_s_own_skip_is_no_error_and_excuses_nothing_else(check):
    report = check({"train.py": "import cv2"}, "--skip", "opencv-python")
    assert (report["ready"], report["code"]) == (False, 0)
    assert report["last"] == "Not ready: --skip leaves out opencv-python."
    assert check({"train.py": "import cv2, absent"}, "--skip", "opencv-python")["code"] == 1


def test_what_a_plugin_lacks_is_a_warning_and_its_body_does_not_run(check):
    files = {
        "train.py": "import importlib\ndef get(name):\n importlib.import_module('nets.' + name)",
        "nets/big.py": "from .parts import size\nimport open3d\nraise SystemExit(1)",
        "nets/parts.py": "import absent\nsize = 1",
    }
    report = check(files)
    assert (found(report, "module", "fatal"), report["ready"]) == ([("absent", False)], True)


def test_a_failed_start_recalls_the_steps_that_setup_did_not_run(check):
    readme = "## Install\n```\nsudo apt install libabsent-dev\n```"
    assert "README.md:3" in check({"train.py": "import absent", "README.md": readme})["said"]


def test_an_entry_s_assertion_of_a_version_is_run(check):
    train = "import torch\nassert torch.__version__.startswith('1.')"
    assert found(check({"train.py": train}), "kind", "file", "line") == [("error", "train.py", 2)]


def test_an_error_inside_the_standard_library_is_laid_to_its_caller(check):
    site = distribution("fields", "1.8", code="import json\njson.loads('{')")
    assert found(check({"train.py": "import fields"}, site=site), "importer") == [("fields",)]


def test_sources_without_an_index_do_not_excuse_the_repo_s_own_module(check):
    setup = "from setuptools import *\nsetup(ext_modules=[Extension('kernels', ['k.c'])])"
    files = {"ops/setup.py": setup, "ops/k.c": "", "train.py": "import kernels, tqdm"}
    report = check(files, offline=True)
    assert found(report, "module", "excused") == [("kernels", ""), ("tqdm", "sources")]


@pytest.mark.parametrize(("name", "ready"), [("level", True), ("'BOOK'", True), ("'LOG'", False)])
def test_a_name_that_the_repo_gives_to_a_module_is_not_missed(check, name, ready):
    code = f"import logging\ndef f(level):\n setattr(logging, {name}, 9)\n logging.BOOK\nf('BOOK')"
    assert check({"train.py": code})["ready"] == ready


@NO_GPU
def test_a_jit_module_for_the_gpus_in_sight_waits_for_one(check):
    helper = """CUDA_HOME = None
def _get_cuda_arch_flags(): [][-1]
def _jit_compile(name): _get_cuda_arch_flags()"""
    ops = "from torch.utils import cpp_extension as e\ne._jit_compile('plugin')\nimport plugin"
    files = {"train.py": "import ops", "ops.py": f"{ops}\nimport gone"}
    report = check(files, site={"torch/utils/cpp_extension.py": helper})
    assert found(report, "module") == [("gone",)]
