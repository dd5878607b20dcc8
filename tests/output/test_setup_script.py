"""The real setup.sh and env.sh, run against a conda and a Python that record their calls."""

import os
import re
import subprocess
import sys

import pytest

from envsolve import emit
from envsolve.model.project import Extension
from envsolve.model.target import InstalledPython, InstalledTorch
from envsolve.setup import making
from envsolve.setup.environment import environment_of
from tests.setup import recorded_runner
from tests.solver.support import machine, project, solve
from tests.support import program

PYTHON = """
printf '%s\\n' "python $*" >>"$CALLS"
[[ "$*" != *"${FAIL_ON:-never}"* ]]
"""
CONDA = """
printf '%s\\n' "${0##*/} $*" >>"$CALLS"
mkdir -p "$4/bin" && touch "$4/half"
[ "${FAIL_ON:-}" != conda ] && rm "$4/half" && cp "${0%/*}/recorder" "$4/bin/python"
"""


class Setup:
    def __init__(self, tmp_path, folder="repo", manager="micromamba", repo=None, **flags):
        self.tmp = tmp_path
        self.root = tmp_path / folder
        self.root.mkdir(exist_ok=True)
        plan = solve(project(root=self.root, **repo or {}), machine(86), **{"torch": "2.1"} | flags)
        self.out = emit(plan)
        program(tmp_path / "bin" / manager, CONDA)
        program(tmp_path / "bin" / "recorder", PYTHON)
        self.env = {
            "PATH": f"{tmp_path}/bin:/usr/bin:/bin",
            "HOME": str(tmp_path),
            "ENVSOLVE_PYTHON": recorded_runner.put_at(tmp_path / "runner"),
            "CALLS": str(tmp_path / "calls"),
        }

    def run(self, *flags, **env):
        (self.tmp / "calls").write_text("")
        command = ["bash", self.out / "setup.sh", *flags]
        done = subprocess.run(command, env=self.env | env, capture_output=True, text=True, input="")
        return done, (self.tmp / "calls").read_text().splitlines()

    def entered(self, **env):
        command = ["bash", "-euc", 'source "$0"; source "$0"; env -0', self.out / "env.sh"]
        text = subprocess.check_output(command, env=self.env | env, text=True)
        return dict(pair.split("=", 1) for pair in text.split("\0") if pair)


@pytest.mark.parametrize("manager", ["conda", "mamba", "micromamba"])
def test_the_environment_is_made_and_the_runner_called(tmp_path, manager):
    done, calls = Setup(tmp_path, manager=manager).run()
    assert done.returncode == 0, done.stderr
    assert calls[0].startswith(f"{manager} create --yes --prefix {tmp_path}/repo/.envsolve/env ")
    assert calls[1:] == ["python steps setup"]


def test_a_path_with_spaces_gets_an_environment_without_them(tmp_path):
    setup = Setup(tmp_path, "my répo's")
    assert setup.run()[0].returncode == 0
    assert (setup.out / "env/bin/python").exists()
    assert setup.entered()["CUDA_HOME"].startswith(f"{tmp_path}/.cache/envsolve/envs/")
    assert not any("create" in call for call in setup.run()[1])


def test_an_interrupted_creation_is_redone_and_a_finished_one_is_not(tmp_path):
    setup = Setup(tmp_path)
    assert setup.run(FAIL_ON="conda")[0].returncode == 1
    done, calls = setup.run(FAIL_ON="steps setup")
    assert (done.returncode, calls[0].split()[1]) == (1, "create")
    done, calls = setup.run()
    assert (done.returncode, calls[0].split()[0]) == (0, "python")


def test_a_finished_environment_goes_only_when_asked_and_only_for_a_whole_one(tmp_path):
    first = Setup(tmp_path)
    first.run()
    (old := first.out / "env/envsolve/old").touch()
    second = Setup(tmp_path, torch="2.8")
    done, calls = second.run()
    assert (done.returncode, calls, "--recreate" in done.stderr) == (1, [], True)
    for fault in ({"FAIL_ON": "conda"}, {"FAIL_ON": "steps setup"}, {"PATH": "/usr/bin:/bin"}):
        assert second.run("--recreate", **fault)[0].returncode == 1
        assert old.exists()
    assert second.run("--recreate")[0].returncode == 0
    assert (old.exists(), list(first.out.glob("env.previous"))) == (False, [])


def test_yes_at_the_prompt_replaces_it(tmp_path):
    Setup(tmp_path).run()
    setup = Setup(tmp_path, torch="2.8")
    for answer, code in ((b"\n", 1), (b"y\n", 0)):
        keyboard, terminal = os.openpty()
        os.write(keyboard, answer)
        done = subprocess.run(["bash", setup.out / "setup.sh"], env=setup.env, stdin=terminal)
        assert done.returncode == code


def test_entering_can_be_seen_and_undone(tmp_path):
    setup = Setup(tmp_path)
    setup.run()
    script = (
        'PS1="$ "; env; echo; source "$0"; source "$0"; echo "$PS1"; envsolve_leave; echo; env; :'
    )
    env = setup.env | {"CC": "my cc", "PYTHONHOME": "'$(x)"}
    text = subprocess.check_output(["bash", "-euc", script, setup.out / "env.sh"], env=env)
    before, prompt, after = text.decode().split("\n\n")
    assert (prompt, sorted(before.split())) == ("(envsolve) $ ", sorted(after.split()))


def test_leaving_knows_every_variable_that_entering_touches(tmp_path):
    text = (Setup(tmp_path).out / "env.sh").read_text()
    lines = re.findall(r"(?m)\b(?:export|unset) ([A-Z].*)", text)
    touched = set(re.findall(r"(?:^| )([A-Z]\w+)(?==| |$)", " ".join(lines)))
    known = re.search('ENVSOLVE_VARIABLES="(.*)"', text)[1].split()
    assert {name for name in touched - set(known) if "ENVSOLVE" not in name} == set()


@pytest.mark.parametrize("name", ["mine", "my own"])
def test_a_folder_that_setup_did_not_make_is_left_alone(tmp_path, make_repo, name):
    mine = make_repo({"thesis.tex": "years"}, name)
    done, calls = Setup(tmp_path).run("--recreate", ENVSOLVE_PREFIX=str(mine))
    assert (done.returncode, calls, os.listdir(mine)) == (1, [], ["thesis.tex"])
    assert "ENVSOLVE_PREFIX" in done.stderr


def test_without_conda_it_says_what_to_install(tmp_path):
    done, _ = Setup(tmp_path, manager="other").run()
    assert (done.returncode, "micromamba" in done.stderr) == (1, True)


def test_a_stale_lock_stops_it(tmp_path):
    setup = Setup(tmp_path)
    (setup.out / "conda-explicit.lock").write_text("# envsolve-input: 0\n@EXPLICIT\n")
    done, calls = setup.run()
    assert (done.returncode, calls, "envsolve lock" in done.stderr) == (1, [], True)


def test_the_environment_wins_over_the_machines_tools(tmp_path, make_repo):
    setup = Setup(tmp_path)
    prefix = tmp_path / "elsewhere"
    setup.run(ENVSOLVE_PREFIX=str(prefix))
    wrong = make_repo({"include/cuda_runtime.h": "", "lib64/libcudart.so.9": ""}, "cuda-9")
    driver = make_repo({"libcuda.so.1": "", "libcudadebugger.so.1": ""}, "driver")
    env = setup.entered(
        **dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CC", "CXX", "PYTORCH_NVCC"), str(wrong)),
        CPATH=f"{wrong}/include:/mine",
        LD_LIBRARY_PATH=f"{wrong}/lib64:{driver}",
        TORCH_CUDA_ARCH_LIST="3.5",
    )
    assert not [name for name, value in env.items() if str(wrong) in value]
    assert (env["CUDA_HOME"], env["TORCH_CUDA_ARCH_LIST"]) == (str(prefix), "8.6")
    assert env["PATH"] == f"{prefix}/envsolve/bin:{prefix}/bin:{setup.env['PATH']}"
    assert env["CPATH"].endswith(":/mine")
    assert env["LD_LIBRARY_PATH"].endswith(f":{driver}")


def test_jobs_are_bounded_by_memory_unless_the_user_chose(tmp_path):
    setup = Setup(tmp_path)
    setup.run()
    program(tmp_path / "bin/nproc", "echo 100000")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert 1 <= int(setup.entered()["MAX_JOBS"]) <= max(1, memory / 4e9)
    assert setup.entered(MAX_JOBS="64")["MAX_JOBS"] == "64"


def test_text_from_a_repo_stays_text(tmp_path):
    text = f"a'b\"$(touch {tmp_path}/ran)`touch {tmp_path}/ran`;\\"
    extension = Extension(kind="setup", file="setup.py", package=text, switches=(("X", text),))
    setup = Setup(tmp_path, repo={"extension": extension})
    setup.run()
    assert setup.entered()["X"] == text
    assert not (tmp_path / "ran").exists()


def test_active_builds_in_the_active_environment_and_installs_nothing(tmp_path):
    setup, active = Setup(tmp_path), tmp_path / "active"
    program(active / "bin/python", PYTHON)
    done, calls = setup.run("--active", CONDA_PREFIX=str(active))
    assert done.returncode == 0, done.stderr
    assert calls == ["python steps setup --active"]
    assert setup.entered()["CUDA_HOME"] == str(active)
    assert setup.run(ENVSOLVE_PREFIX=str(active))[0].returncode == 1
    assert "no conda or virtual environment is active" in setup.run("--active")[0].stderr


def test_under_pixi_its_environment_is_entered(tmp_path):
    setup, active = Setup(tmp_path), tmp_path / "active"
    program(active / "bin/python", PYTHON)
    setup.run()
    for root, expected in ((setup.out, active), (tmp_path, setup.out / "env")):
        env = setup.entered(PIXI_PROJECT_ROOT=str(root), CONDA_PREFIX=str(active))
        assert env["CUDA_HOME"] == str(expected)


def test_an_installer_that_leaves_no_nvcc_is_a_failure_and_is_run_again(tmp_path):
    setup = Setup(tmp_path, torch="1.8", cuda="11.1")
    for _ in range(2):
        done, calls = setup.run()
        assert (done.returncode, len(calls), "left no nvcc" in done.stderr) == (1, 1, True)
    assert "libxml2" in (setup.out / "Dockerfile").read_text()
    assert "/lib64/stubs" in (setup.out / "env.sh").read_text()


def test_over_an_installed_torch_pip_is_still_the_environments(tmp_path):
    torch = InstalledTorch(version="2.11.0", cuda="13.0", sms=(86,))
    python = InstalledPython(
        version="{}.{}".format(*sys.version_info), executable=sys.executable, torch=torch
    )
    plan = solve(
        project(root=tmp_path, extension=None), machine(86, pythons=(python,)), sources="system"
    )
    out = emit(plan)
    making.make(plan, out, environment_of(out), recreate=False, conda=())
    script = 'source "$0" && pip debug 2>&1'
    text = subprocess.check_output(["bash", "-c", script, out / "env.sh"], text=True)
    assert f"sys.executable: {out}/env/bin/python" in text
