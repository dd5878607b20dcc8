"""One repo with a C extension through every command. The tests follow from one another."""

import json
import re
import time

import pytest

pytestmark = pytest.mark.wine

FILES = {
    "README.md": "```\npip install -r requirements.txt\npip install -e .\npython train.py\n```\n",
    "requirements.txt": "six\r\n",
    "setup.py": """from setuptools import Extension, setup
flags = ["-Wno-cpp", "-Wno-unused-function", "-std=c99", "-O3"]
twice = Extension("twice", ["twice.c"], extra_compile_args=flags, libraries=["m"])
setup(name="twice", ext_modules=[twice])
""",
    "twice.c": """#include <Python.h>
static PyObject *twice(PyObject *self, PyObject *x) { return PyNumber_Add(x, x); }
static PyMethodDef methods[] = {{"twice", twice, METH_O, NULL}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "twice", NULL, -1, methods};
PyMODINIT_FUNC PyInit_twice(void) { return PyModule_Create(&module); }
""",
    "train.py": """import json, shutil, sys
import six, twice
shutil.rmtree("results", ignore_errors=True)
print(json.dumps([twice.twice(21), sys.argv[1:]]), file=open("out.txt", "w"))
""",
}
WAITS = """import pathlib, sys, time
try:
    pathlib.Path("waiting").touch()
    time.sleep(300)
except KeyboardInterrupt:
    time.sleep(1)
    print("saved")
    sys.exit(7)
"""
CELL = """from jupyter_client.manager import start_new_kernel
manager, client = start_new_kernel(kernel_name="paper", startup_timeout=300)
client.execute_interactive(
    "import shutil, sys, twice; print(twice.twice(2), sys.flags.utf8_mode, shutil.which('cl'))"
)
manager.shutdown_kernel(now=True)
"""


@pytest.fixture(scope="module")
def paper(new_paper):
    paper = new_paper("paper", FILES)
    (paper.root / "results").mkdir()
    paper.installed = paper.install("--python", "3.12", "--sources", "pypi,conda-forge")
    paper.compiled = paper.windows.calls("cl")
    return paper


def status(paper):
    return json.loads(paper.envsolve("status", "--json").out)


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_install_builds_with_msvc_and_changes_no_file(paper):
    assert 'run . "C:\\papers\\Zoë\'s paper\\.envsolve\\env.ps1"' in paper.installed.err
    [call] = [call for call in paper.compiled if "/c" in call.words]
    assert call.words[-2:] == ["-std=c99", "/O2"]
    assert (paper.root / "results").exists() and not (paper.root / "out.txt").exists()
    assert status(paper)["ready"]


def test_run_passes_arguments_and_the_exit_code_on(paper):
    words = ["*.py", "~", "%OS%", "a b", 'say "é"', ""]
    paper.envsolve("run", "python", "train.py", *words)
    assert json.loads((paper.root / "out.txt").read_text()) == [42, words]
    paper.envsolve("run", "python", "-c", "exit(3)", code=3)
    assert "no program" in paper.envsolve("run", "absent", code=127).err


def test_try_says_that_it_ran_nothing(paper):
    (paper.root / "results").mkdir(exist_ok=True)
    done = paper.envsolve("try", "--json", "--", "python", "train.py")
    assert [trial["outcome"] for trial in json.loads(done.out)["trials"]] == ["inconclusive"]
    assert "was not run" in done.err and "WSL" in done.err
    assert (paper.root / "results").exists()


def test_ctrl_c_is_the_scripts_to_answer(paper):
    with paper.windows.started("envsolve", "run", "python", "-c", WAITS, cwd=paper.root) as done:
        wait_for((paper.root / "waiting").exists)
        assert "in use" in paper.envsolve("clean", "--yes", code=1).err
        done.type(b"\x03")
    assert (done.code, done.out) == (7, "saved\n")


def test_ctrl_c_in_a_build_and_a_second_install_beside_it(paper):
    windows, hold = paper.windows, paper.windows.c / "hold"
    hold.touch()
    (paper.root / "twice.c").write_text(FILES["twice.c"] + "/* edited */\n")
    words = "envsolve", "install", "--no-disk-check"
    with windows.started(*words, cwd=paper.root, HOLD_CL=windows.path(hold)) as done:
        wait_for(lambda: any("/c" in call.words for call in windows.calls("cl")))
        assert "is at work on" in paper.envsolve(*words[1:], code=1).err
        done.type(b"\x03")
    hold.unlink()
    assert done.code == 130 and "Traceback" not in done.err, done.err
    assert "Built ." in paper.envsolve(*words[1:]).err


def test_add_lock_and_remove(paper):
    paper.envsolve("add", "idna<3")
    assert (
        paper.envsolve("run", "python", "-c", "import idna; print(idna.__version__)").out
        == "2.10\n"
    )
    paper.envsolve("lock")
    assert "idna==2.10" in (paper.root / ".envsolve/requirements.lock").read_text()
    paper.envsolve("remove", "idna")
    assert (
        "No module named 'idna'" in paper.envsolve("run", "python", "-c", "import idna", code=1).err
    )


def test_a_kernel_has_the_environments_variables(paper):
    paper.envsolve("kernel", "--name", "paper")
    real = paper.envsolve("run", "python", "-c", "import sys; print(sys.executable)").out.strip()
    # Jupyter runs outside the environment, so its Python must not pass the variables on.
    outside = "import os; os.environ.clear(); os.environ.update(__import__('nt').environ)\n"
    done = paper.windows.ok(real, "-c", outside + CELL)
    assert re.search(r"4 1 C:\\Visual Studio\\.*cl\.exe", done.out, re.I), done.out + done.err


def test_clean_leaves_only_the_plan(paper):
    real = paper.windows.here(
        paper.envsolve("run", "python", "-c", "import sys; print(sys.prefix)").out.strip()
    )
    (real / "notes.txt").write_text("mine")
    paper.envsolve("clean", "--yes")
    assert [path.name for path in real.rglob("*") if path.is_file()] in (
        ["notes.txt", "home"],
        ["home", "notes.txt"],
    )
    assert not list(paper.root.glob("*.pyd"))
    assert not status(paper)["environment"]["exists"]


def test_setup_bat_with_micromamba_from_the_lock_then_env_bat(paper):
    done = paper.windows.ok(
        *("cmd", "/c", r".envsolve\setup.bat && .envsolve\env.bat && python train.py again"),
        cwd=paper.root,
        ENVSOLVE_CONDA=r"C:\tools\Library\bin\micromamba.exe",
    )
    assert json.loads((paper.root / "out.txt").read_text()) == [42, ["again"]], done.err


def test_setup_builds_in_an_active_venv(new_paper):
    paper = new_paper("venv", FILES)
    paper.envsolve("resolve", "--gpu", "RTX 3090", "--python", "3.11")
    windows, venv = paper.windows, paper.windows.path(paper.root / ".venv")
    windows.ok(r"C:\tools\python.exe", "-m", "venv", venv)
    active = {
        "cwd": paper.root,
        "VIRTUAL_ENV": venv,
        "WINEPATH": rf"{venv}\Scripts;C:\tools\powershell",
    }
    python = rf"{venv}\Scripts\python.exe"
    windows.ok(python, "-m", "pip", "install", "-r", r".envsolve\requirements.txt", **active)
    windows.ok("cmd", "/c", r".envsolve\setup.bat -Active", **active)
    windows.ok(python, "train.py", cwd=paper.root)
    assert json.loads((paper.root / "out.txt").read_text()) == [42, []]
    assert status(paper)["ready"]
