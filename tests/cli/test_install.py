"""`install`, `verify` and `run` around a stand-in for setup."""

import json
import os
import re
import shutil
import subprocess

import pytest

from envsolve import read_plan
from envsolve.host import nvml
from envsolve.model import events, programs
from envsolve.model.errors import EnvsolveError
from envsolve.model.plan import Gpu
from envsolve.model.report import Report
from envsolve.setup import clones, progress, runner
from tests.safety.stand_ins import commit, envsolve
from tests.support import OLD_KERNEL, REPO, SETUP, cli, program, resolved


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("ENVSOLVE_CONDA", "false")


@pytest.fixture
def out(make_repo):
    repo = make_repo(REPO | {"requirements.txt": "torch>=2.1,<2.5"})
    resolved(repo, "--sources", "pypi,conda-forge")
    return repo / ".envsolve"


@pytest.fixture
def set_up_with(monkeypatch):
    """Have a shell script stand in for setup. `plans` lists those that it was run for."""

    def use(script=":"):
        def set_up(plan, folder, environment, restored, options):
            plans.append(plan)
            events.step("Building .")
            env = os.environ | dict(options.variables) | {"PREFIX": str(environment.prefix)}
            if programs.run(["bash", "-c", script], env=env):
                raise EnvsolveError("it did not build")
            return Report(ok=True)

        plans = []
        monkeypatch.setattr(runner, "set_up", set_up)
        return plans

    return use


def install(out, *flags):
    result = cli("install", out, "--json", "--no-disk-check", *flags)
    return result, json.loads(result.stdout)


def test_a_long_step_says_what_it_is_at_and_the_whole_log_is_kept(
    out, tmp_path, monkeypatch, set_up_with
):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_LONG_SECONDS", 0)
    set_up_with('echo chatter "$PREFIX"; echo "[1/2] c++ -c a/b.cpp -o x"; echo " | ^~~"; sleep 2')
    result, report = install(out, "--prefix", tmp_path / "my env")
    shown = r"(?ms)^==> Building \.$.*^    Building \.: \d+ s so far \(\[1/2\] b.cpp\)$.*^    took"
    assert re.search(shown, result.stderr)
    assert "chatter" not in result.stderr
    assert f"chatter {tmp_path}/my env" in (out / "logs/install-1.log").read_text()
    assert (result.exit_code, report["ok"]) == (0, True)


def test_too_little_disk_stops_it_before_setup_runs(out, monkeypatch, set_up_with):
    set_up_with(f"touch {out}/ran")
    usage = shutil.disk_usage(out)._replace(free=2**30)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    result = cli("install", out)
    assert (result.exit_code, "1.0 GB free" in result.stderr) == (1, True)
    assert not (out / "ran").exists()


def test_running_out_of_memory_is_retried_with_fewer_jobs_a_bounded_number_of_times(
    out, monkeypatch, set_up_with
):
    monkeypatch.setenv("MAX_JOBS", "32")
    killed = "echo 'c++: fatal error: Killed signal terminated program cc1plus'; exit 1"
    set_up_with(f'echo "$MAX_JOBS" >>{out}/jobs; {killed}')
    result, report = install(out)
    assert (out / "jobs").read_text().split() == ["32", "16", "8", "4", "2"]
    assert (result.exit_code, report["findings"][0]["cause"]) == (1, "out-of-memory")
    assert result.stderr.count("Trying again") == 4


def test_a_cause_that_limits_the_toolchain_gives_a_new_plan(out, monkeypatch, set_up_with):
    said = "error: #error -- unsupported GNU version! gcc versions later than 10 are not"
    plans = set_up_with(f'[ -e {out}/failed ] || {{ touch {out}/failed; echo "{said}"; exit 1; }}')
    assert install(out)[1]["ok"]
    assert [plan.compiler.version for plan in plans] == ["11", "10"]
    assert "gxx_linux-64=10" in (out / "environment.yml").read_text()


def test_an_unknown_failure_is_shown_and_not_retried(out, set_up_with):
    set_up_with("echo something odd; exit 1")
    result, report = install(out)
    assert (result.exit_code, report["retries"], report["findings"]) == (1, [], [])
    assert "something odd" in result.stderr


def test_verify_without_an_environment_fails_and_says_what_to_run(out):
    result = cli("verify", out.parent, "--json")
    assert result.exit_code == 1
    assert "setup.sh" in json.loads(result.stdout)["checks"][0]["detail"]


def test_run_enters_the_environment_and_passes_arguments_as_they_are(out):
    program(out / "env/bin/python", f'echo "$TORCH_CUDA_ARCH_LIST $1" >{out}/seen; exit 7')
    assert envsolve(out, "run", "--out", out, "--", "python", "$(x) --json").returncode == 7
    assert (out / "seen").read_text() == "8.6 $(x) --json\n"


def test_a_submodule_is_fetched_and_its_code_planned_for(
    make_repo, tmp_path, monkeypatch, set_up_with
):
    settings = '[user]\nname = a\nemail = a@example.org\n[protocol "file"]\nallow = always\n'
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(make_repo({"config": settings}, "git") / "config"))
    ops = make_repo({"setup.py": SETUP, "op.cu": OLD_KERNEL}, "ops")
    paper = make_repo({"README.md": "```\npip install ./ops\n```\n"}, "paper")
    script = (
        f"for repo in {ops} {paper}; do cd $repo; git init -q; "
        f"[ $repo = {ops} ] || git submodule add -q {ops} ops; git add .; git commit -qm a; done; "
        f"git clone -q {paper} {tmp_path}/clone"
    )
    subprocess.run(["bash", "-ec", script], check=True)
    assert resolved(tmp_path / "clone")["patches"] == []
    plans = set_up_with()
    monkeypatch.chdir(tmp_path)
    install(tmp_path / "clone")
    install(paper.as_uri(), "--gpu", "3090", "--out", "from-url")
    assert [[patch.file for patch in plan.patches] for plan in plans] == [["ops/op.cu"]] * 2


def test_a_max_jobs_that_is_no_number_is_bad_input(out, monkeypatch):
    monkeypatch.setenv("MAX_JOBS", "all")
    result = cli("install", out)
    assert (result.exit_code, "MAX_JOBS='all'" in result.stderr) == (2, True)


def test_planning_again_keeps_the_named_file_and_all_that_was_said_of_the_machine(
    make_repo, monkeypatch, set_up_with
):
    repo = make_repo(REPO | {"other.txt": "torch==2.4.1\n"})
    monkeypatch.setattr(nvml, "visible_gpus", lambda: ([Gpu("A100", 80)], "580.65.06"))
    first = resolved(repo / "other.txt", "--gpu", "auto", "--glibc", "2.17", "--driver", "550.54")
    assert "resolve ./other.txt --gpu" in (repo / ".envsolve/setup.sh").read_text()
    set_up_with()
    install(repo, "--prefer", "faithful")
    again = json.loads((repo / ".envsolve/envsolve.json").read_text())
    assert again == first | {"sources_read": True}
    assert (again["torch"]["version"], again["arch_list"]) == ("2.4.1", ["8.0", "8.6"])
    assert {"2.17", "550.54", "auto"} <= set(again["flags"])


def test_install_passes_the_solvers_flags_on(out, monkeypatch, set_up_with):
    set_up_with()
    install(out, "--compiler", "10", "--strict", "--as-of", "2024-01-31")
    flags = json.loads((out / "envsolve.json").read_text())["flags"]
    assert {"10", "--strict", "2024-01-31", "conda-forge,pypi"} <= set(flags)


def test_a_failure_shows_the_compiler_s_error_though_a_traceback_follows(out, set_up_with):
    error = 'op.cu(9): error: identifier "f" is undefined'
    set_up_with(f"echo '  {error}'; yes '  File build.py' | head -100; exit 1")
    assert f"The compiler said:\n{error}\n" in install(out)[0].stderr


def test_in_a_zip_a_submodule_is_taken_as_of_the_repos_date(make_repo, monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    ops = make_repo({"setup.py": SETUP, "op.cu": "then"}, "ops")
    commit(ops, "2020-01-01")
    commit(make_repo({"op.cu": "now"}, "ops"), "2025-01-01")
    modules = f'[submodule "ops"]\npath = ops\nurl = {ops}\n'
    paper = make_repo({"README.md": "```\npip install ./ops\n```\n", ".gitmodules": modules})
    (paper / "ops").mkdir()
    resolved(paper, "--as-of", "2021-01-01")
    clones.fetch_submodules(read_plan(paper))
    assert (paper / "ops/op.cu").read_text() == "then"
