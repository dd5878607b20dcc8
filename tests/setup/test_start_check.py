"""The start check, in a real venv with a stand-in for torch."""

import functools
import json
import os
import subprocess
import sys
import venv

import pytest

from envsolve.probe.lacking import has_driver
from tests.setup import step as steps
from tests.setup.refusing import as_on
from tests.support import notebook, resolved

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
    make_repo(TORCH, SITE)

    def run(files, *flags, site=None, limit="60", offline=False, way="namespaces", left_out=()):
        repo = make_repo({"requirements.txt": "torch==2.1.2"} | files)
        resolved(repo, "--sources", "pypi,conda-forge", *flags)
        stored = json.loads((file := repo / ".envsolve/envsolve.json").read_text())
        stored["left_out"] += left_out
        stored |= {"compiler": None} if left_out else {}  # Triton brings one, which is not here
        file.write_text(json.dumps(stored | {"recipe": stored["recipe"] | {"offline": offline}}))
        make_repo(site or {}, SITE)
        command = steps.command(repo / ".envsolve", tmp_path / "env", "verify")
        env = os.environ | {"PYTHONPATH": "", "ENVSOLVE_START_TIMEOUT": limit}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        done = subprocess.run(
            command, env=env, capture_output=True, text=True, preexec_fn=lambda: as_on(way)
        )
        report = json.loads(done.stdout or pytest.fail(done.stderr))
        assert report == json.loads((tmp_path / "env/envsolve/report.json").read_text())
        last = done.stderr.splitlines()[-1]
        return report | {"code": done.returncode, "said": done.stderr, "last": last}

    return run


def found(report, *keys):
    return [tuple(problem[key] for key in keys) for problem in report["problems"]]


@pytest.mark.parametrize("way", ["namespaces", "landlock", "python"])
def test_the_script_runs_and_changes_nothing(check, tmp_path, way):
    train = """import os, shutil, sys
shutil.rmtree("runs")
os.makedirs("runs/new")
open("best.pth", "w").write("fresh")
sys.path.insert(0, "li" + "b")
os.environ["BACKEND"] = "fast"
import net, kit
"""
    files = {"train.py": train, "lib/net.py": "import os\nassert os.environ['BACKEND'] == 'fast'"}
    files |= {"best.pth": "a week", "runs/old.csv": "", "requirements.txt": "torch==2.1.2"}
    report = check(files, way=way, site=distribution("kit", "1.0"))
    assert report["starts"] == [{"entry": "train.py", "ok": True, "detail": "it runs to its end"}]
    repo = tmp_path / "repo"
    made = {str(p.relative_to(repo)) for p in repo.rglob("*") if ".envsolve" not in p.parts}
    assert (made, (repo / "best.pth").read_text()) == ({*files, "lib", "runs"}, "a week")
    assert list((tmp_path / SITE).glob("kit/__pycache__/*.pyc"))


@pytest.mark.parametrize("way", ["namespaces", "landlock", "python"])
def test_what_the_confinement_refuses_is_no_fault_and_hides_none(check, way):
    net = """import os, socket, subprocess
open("made.py", "w").close()
import made
subprocess.check_call(["mkdir", "out"])
socket.create_connection(("127.0.0.1", 9))
"""
    report = check({"train.py": "import net\nimport absent", "net.py": net}, way=way)
    assert found(report, "module") == [("absent",)]
    built = "import os\nos.system('make -s')\nimport built"
    files = {"train.py": "import net, ops", "ops.py": built, "Makefile": "all:\n\ttouch built.py"}
    assert check(files | {"net.py": "import os\nassert not os.system('mkdir a')"}, way=way)["ready"]


def test_a_script_that_is_stopped_as_it_compiles_leaves_no_lock(check, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "jit"))
    train = "import os\nos.chdir(os.environ['TORCH_EXTENSIONS_DIR'])\nos.mkdir('a')"
    assert check({"train.py": train + "\nopen('a/lock', 'w')\nopen('a/a.so', 'w')"})["ready"]
    assert os.listdir(tmp_path / "jit/a") == ["a.so"]


def test_with_no_entry_the_modules_are_imported(check):
    assert check({"old/parts/net.py": "import os"})["ready"]
    report = check({"old/parts/net.py": "import absent"})
    assert (report["ready"], report["code"], found(report, "module")) == (False, 0, [("absent",)])
    assert report["last"].startswith("Not verified: there is no entry, and a module fails")


def test_nothing_to_start_is_not_ready(check):
    report = check({})
    assert (report["ready"], report["code"], report["last"][:12]) == (False, 0, "Not verified")


def test_a_library_whose_package_is_empty_has_its_modules_imported(check, tmp_path):
    files = {"setup.py": "from setuptools import setup\nsetup(name='kit')", "kit/__init__.py": ""}
    site = {"kit.pth": str(tmp_path / "repo")}
    assert not check(files | {"kit/net.py": "print 'old'"}, site=site)["ready"]
    assert check(files | {"kit/net.py": "print('new')"}, site=site)["ready"]


PARSE = """import argparse, importlib, os, sys
parser = argparse.ArgumentParser()
parser.add_argument("--data", required=True)
parser.add_argument("--backend", default="fused")
args = parser.parse_args()
"""
MODEL = """class Net:
    def __init__(self, size=1):
        import absent
class Trainer:
    def fit(self):
        self.build()
    def build(self):
        self.net = Net(self.size)
"""


@pytest.mark.parametrize(
    "body",
    [
        "import absent",
        "importlib.import_module('abs' + 'ent')",
        "open(args.data)\nif args.backend == 'fused':\n import absent",
        "from model import Net\ndef main():\n rows = open(args.data)\n Net(len(rows))\nmain()",
        "import model\ndef f(a):\n model.Net()\nif not os.path.isdir(args.data):\n exit()\nf(1)",
        "def main():\n with open(args.data) as f:\n  pass\n import json, absent\nsys.exit(main())",
        "import time, model\ndef main():\n time.sleep(600)\n model.Net()\nmain()",
        "import model\ntrainer = model.Trainer(open(args.data))\ntrainer.fit()",
        "import logging, model\ntry:\n model.Net()\nexcept Exception:\n logging.exception('')",
        "while os.getpid():\n pass\nimport absent",
    ],
)
def test_an_import_beyond_the_arguments_and_the_data_is_tried(check, body):
    report = check({"train.py": PARSE + body, "model.py": MODEL}, limit="1.5")
    assert (found(report, "module", "fatal"), report["code"]) == ([("absent", True)], 1)


@pytest.mark.parametrize(
    "body",
    [
        "import old",
        "import shapes",
        "json.dumps(1)",
        "sorted([], no_such_keyword=args.data)",
        "1 / 0",
        "assert not args.data, 'Cannot find installation of FFmpeg'",
        "if __name__ == '__main__':\n raise RuntimeError('unfinished')",
    ],
)
def test_code_that_cannot_run_fails_after_the_arguments_too(check, body):
    files = {"train.py": PARSE + body, "old.py": "def f():\n x = = 1", "shapes.py": "int([])"}
    report = check(files)
    assert (found(report, "kind"), report["code"]) == ([("error",)], 1)


@pytest.mark.parametrize(
    "body",
    [
        "import glob\nfirst = glob.glob(args.data + '/*')[0]\nprint(first.shape)",
        "if args.data == 'coco':\n rows = []\nprint(rows)",
        "if args.data == 'coco':\n pass\nelse:\n import absent",
        "if args.data != 'coco':\n raise NotImplementedError",
        "importlib.import_module('nets.' + args.data)",
        "getattr(os, args.data)",
        "sys.path.append(args.data)\nimport from_another_repo",
        "eval(args.data + ' 1')",
        "def main():\n open(args.data)\n if args.backend:\n  return\n import absent\nmain()",
        "try:\n open(args.data)\n import absent\nexcept ImportError:\n pass",
        "os.execv(sys.executable, ['python', '-c', 'while True: pass'])",
        "os._exit(0)",
        "import time\ntime.sleep(600)\nsys.path.append('nets')\nimport small",
    ],
)
def test_what_a_made_up_argument_or_a_long_run_causes_is_no_failure(check, body):
    assert check({"train.py": PARSE + body, "nets/small.py": ""}, limit="1.5")["ready"]


def test_a_script_with_no_input_has_no_excuse(check):
    report = check({"train.py": "def main(sizes):\n return sizes[3]\nmain([])"})
    assert found(report, "kind", "line") == [("error", 2)]


def test_the_readme_s_arguments_are_given(check):
    files = {"train.py": PARSE + "if args.backend == 'fused':\n import absent"}
    readme = "## Train\n```\npython train.py --data <your data> --backend plain --gone 1\n```"
    assert check(files | {"README.md": readme})["ready"]
    assert not check(files | {"README.md": readme.replace("plain", "fused")})["ready"]


def test_a_stale_script_that_was_only_guessed_is_a_warning(check):
    files = {"train.py": "import net", "net.py": "", "test_old.py": "from net import Gone"}
    report = check(files)
    assert (report["ready"], found(report, "entry", "fatal")) == (True, [("test_old.py", False)])
    assert "test_old.py cannot start" in report["said"]
    assert check(files, "--entry", "train.py", "--entry", "test_old.py")["code"] == 1


def test_a_notebook_runs_without_its_magics(check):
    cells = [
        "%pip install tqdm\n%matplotlib inline\nfiles = !ls\n%env MODE=fast",
        "%%bash\nrm -r *",
        "from google.colab import drive\ndrive.mount('/content')",
        "%%time\nimport os, net\nassert os.environ['MODE'] == 'fast'\ndisplay(net)",
    ]
    assert check({"demo.ipynb": notebook(*cells), "net.py": ""})["ready"]
    report = check({"demo.ipynb": notebook(*cells, "import absent")})
    assert found(report, "module", "file") == [("absent", "demo.ipynb")]


def test_the_check_s_own_files_are_not_the_repo_s(check):
    site = {"windows.pth": "import os; 'ENVSOLVE_CONFINED' in os.environ and delattr(os, 'fork')"}
    assert check({"train.py": "import json"}, site=site)["problems"] == []


def test_what_sources_leaves_out_may_have_come_with_torch(check):
    files = {"train.py": "import triton", "requirements.txt": "torch==2.1.2\ntriton"}
    left_out = {"name": "triton", "why": "", "required": True, "cause": "sources", "modules": []}
    check = functools.partial(check, left_out=[left_out])
    assert check(files)["last"] == "Not ready: --sources leaves out triton."
    assert check(files, site=distribution("triton", "2.1.0"))["ready"]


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
        ("x = = 1", "error"),
    ],
)
def test_any_other_stop_is_a_failure(check, code, kind):
    report = check({"train.py": "import net", "net.py": code})
    assert (found(report, "kind"), report["code"]) == ([(kind,)], 1)


def test_a_package_s_import_that_hangs_is_ended(check):
    site = distribution("slow", "1.0", code="import time\ntime.sleep(600)")
    report = check({"train.py": "import slow"}, site=site, limit="1")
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
    report = check(
        {"train.py": "import net\nnet.load(net.Net(open('data')))", "net.py": net}, site=site
    )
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


def test_what_a_plugin_lacks_is_a_warning(check):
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


def test_a_function_s_variables_are_destroyed_in_its_own_thread(check):
    train = """import os, threading, time
class Guard:
    def __del__(self):
        if threading.current_thread() is not threading.main_thread():
            os.abort()
def work():
    guard = Guard()
    time.sleep(0.02)
for _ in range(20):
    work()
"""
    assert check({"train.py": train})["ready"]


def test_an_error_that_cannot_word_itself_is_judged_like_any_other(check):
    train = """import os
class UsageError(Exception):
    def __str__(self): return self.args[0]
if not os.path.isdir("data"):
    raise UsageError(ValueError("no data"))
"""
    assert check({"train.py": train})["ready"]


def test_a_call_that_a_library_makes_from_absent_settings_is_no_fault(check):
    hub = "def from_pretrained(kind, name):\n    return kind(**{})"
    head = "import hub, sys\nclass Net:\n    def __init__(self, config): pass\nsys.argv\n"
    assert check({"train.py": head + "hub.from_pretrained(Net, 'a')"}, site={"hub.py": hub})[
        "ready"
    ]
    assert not check({"train.py": head + "Net()"}, site={"hub.py": hub})["ready"]


def test_an_entry_gets_the_variables_and_arguments_of_its_command(check):
    train = """import os, sys
assert (os.environ["BACKEND"], sys.argv[1:]) == ("fast", ["--depth", "3"])
assert os.path.samefile(os.environ["CONFIG"], "train.py")
assert os.getenv("CUDA_VISIBLE_DEVICES") != "7" and os.environ["WANDB_MODE"] == "disabled"
"""
    command = "CONFIG=$PWD/train.py CUDA_VISIBLE_DEVICES=7 WANDB_MODE=online python train.py"
    readme = f"# Train\n```\nexport BACKEND=fast\n{command} --depth 3\n```\n"
    report = check({"train.py": train, "README.md": readme})
    assert report["starts"] == [{"entry": "train.py", "ok": True, "detail": "it runs to its end"}]
