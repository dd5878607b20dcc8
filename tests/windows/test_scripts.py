"""The generated scripts, run by PowerShell against stand-ins."""

import json
import os
import sys
from pathlib import Path

from msgspec.structs import replace

from envsolve import output
from envsolve.model.plan import Toolkit

VS2019, VS2022, BROKEN = "14.29.30133", "14.44.35207", "14.28.29910"
APEX = {"torch": "==1.12.1", "cuda": "==11.3.*"}
HOSTILE = 'a\'; exit 7 #\u2019; exit 8 # $(exit 9) `n "q" %OS% & <é> \\'


def folders(env, name):
    return env[name].split(os.pathsep)


def steps(run):
    return [call.words[1] for call in run.of("python") if call.words[0] == "steps"]


def build(run):
    return [call for call in run.of("python") if call.words[0] == "steps"][-1]


def test_a_build_enters_the_fitting_toolset_from_a_wrong_developer_prompt(machine, plan_for):
    new = machine.studio("2022 Community", VS2022)
    old = machine.studio("2019 BuildTools", BROKEN, VS2019)
    rival = machine.touch("CUDA/v12.5/include/cuda_runtime.h").parent
    repo = machine.repo()
    run = machine.setup(
        plan_for(repo, **APEX),
        VSINSTALLDIR=f"{new}/",
        VCToolsVersion=VS2022,
        INCLUDE=os.pathsep.join([f"{new}/VC/include", str(rival), "/mine"]),
        CUDA_PATH=rival.parent,
        NVCC_PREPEND_FLAGS="-ccbin other",
        PYTHONPATH="/elsewhere",
        NOTE="two\nlines=2",
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout == ""
    assert "==> Using MSVC 19.29.30133\n" in run.stderr
    assert steps(run) == ["setup"]
    prefix, env = repo / ".envsolve/env", build(run).env
    assert folders(env, "PATH")[:2] == [
        f"{old}/VC/Tools/MSVC/{VS2019}/bin/Hostx64/x64",
        str(prefix),
    ]
    assert env["CUDA_HOME"] == env["CUDA_PATH"] == str(prefix)  # NVIDIA's layout
    assert {f"{prefix}/lib", f"{prefix}/lib/x64"} <= set(folders(env, "LIB"))
    assert (env["DISTUTILS_USE_SDK"], env["TORCH_CUDA_ARCH_LIST"]) == ("1", "8.6")
    assert "/mine" in folders(env, "INCLUDE")
    assert str(new) not in env["INCLUDE"] and str(rival) not in env["INCLUDE"]
    assert not {"NVCC_PREPEND_FLAGS", "PYTHONPATH", "lines"} & env.keys()
    assert env["NOTE"] == "two\nlines=2"


def test_without_a_fitting_toolset_nothing_is_made(machine, plan_for):
    machine.studio("2022 Community", VS2022)
    old = machine.studio("2019 Community", BROKEN)
    (old / "VC/Tools/MSVC" / VS2019).mkdir()  # what an uninstall leaves
    repo = machine.repo()
    run = machine.setup(plan_for(repo, **APEX))
    assert run.returncode == 1
    assert "(installed: 19.44.35207, 19.28.29910)" in run.stderr
    assert "Microsoft.VisualStudio.ComponentGroup.VC.Tools.142.x86.x64" in run.stderr
    assert [call.name for call in run.calls] == ["vswhere"]
    assert not list(repo.glob(".envsolve/env")) + list(repo.glob(".envsolve/.prefix"))


def test_a_damaged_studio_or_a_missing_sdk_stops_setup_early(machine, plan_for):
    machine.studio("2019 Preview Restart", VS2019)
    plan = plan_for(machine.repo(), **APEX)
    for fault, words in (({"DAMAGED": 1}, "[ERROR:vcvars.bat]"), ({"SDK": "/no"}, "Windows SDK")):
        run = machine.setup(plan, **fault)
        assert (run.returncode, run.of("conda")) == (1, [])
        assert words in run.stderr


def test_setup_stops_at_a_failure_and_goes_on_from_there(machine, plan_for):
    machine.studio("2022 Community", VS2019, "14.38.33130", VS2022)
    repo = machine.repo()
    plan, prefix = plan_for(repo, torch="==2.1.2", cuda="==12.1.*"), repo / ".envsolve/env"

    run = machine.setup(plan, FAIL="conda create")
    assert (run.returncode, steps(run)) == (1, [])
    assert "could not make the environment" in run.stderr
    assert not prefix.exists()

    run = machine.setup(plan, FAIL="steps setup")
    assert (run.returncode, steps(run)) == (1, ["setup"])
    assert run.of("conda")[0].words[0] == "create"

    run = machine.setup(plan)
    assert (run.returncode, run.of("conda")) == (0, [])
    env = build(run).env
    assert env["VCTOOLSVERSION"] == "14.38.33130"  # 19.39 is planned, and nvcc refuses 19.44
    assert env["CUDA_HOME"] == f"{prefix}/Library"  # conda-forge's layout
    assert f"{prefix}/Library/include/targets/x64" in folders(env, "INCLUDE")

    run = machine.setup(plan, "-Verify", "-Json", FAIL="steps verify")
    assert (run.returncode, json.loads(run.stdout)["ok"], steps(run)) == (1, False, ["verify"])


def test_odd_paths_hostile_text_and_crlf_sources(machine, plan_for):
    machine.studio("2019 Community", BROKEN)
    source = "__global__ void k(float *x) {\r\n  *x = ceil(*x);\r\n}\r\n"
    repo = machine.repo("Zoë's [论文] $x & co", kernel=source)
    plan = plan_for(repo, msvc=["19.28.29910"], **APEX)
    recipe = replace(
        plan.recipe,
        conda=("python=3.8", "mkl<2024.1", HOSTILE),
    )
    plan = replace(plan, recipe=recipe, env={"SWITCH": HOSTILE + "\nmore"})
    user = {"LOCALAPPDATA": machine.root / "石头/Local", "TEMP": machine.root / "石头/Temp"}

    run = machine.setup(plan, **user)
    assert run.returncode == 0, run.stderr
    made = run.of("conda")[0].words
    assert made[-2:] == ["mkl<2024.1", HOSTILE]
    real = Path(made[made.index("--prefix") + 1])
    assert real.is_relative_to(machine.root / "Data") and str(real).isascii()
    assert build(run).env["SWITCH"] == HOSTILE + "\nmore"
    assert Path(build(run).env["TEMP"]).is_relative_to(real)
    patched = (repo / "op.cu").read_bytes()
    assert b"device_ceil(*x);\r\n" in patched and patched.count(b"\n") == patched.count(b"\r\n")

    run = machine.setup(plan, "-UndoPatches", **user)
    assert run.returncode == 0, run.stderr
    assert (repo / "op.cu").read_bytes() == source.encode()


def test_only_a_folder_that_setup_made_is_replaced(machine, plan_for):
    machine.studio("2019 Community", VS2019)
    repo = machine.repo()
    plan = plan_for(repo, **APEX)
    precious = machine.touch("mine/thesis.tex")
    run = machine.setup(plan, ENVSOLVE_PREFIX="mine")
    assert (run.returncode, precious.exists()) == (1, True)
    assert "setup did not make it" in run.stderr

    machine.touch("mine/envsolve/toolchain").write_text("another")
    run = machine.setup(plan, ENVSOLVE_PREFIX="mine")
    assert (run.returncode, precious.exists(), "--recreate" in run.stderr) == (1, True, True)
    run = machine.setup(plan, "-Recreate", ENVSOLVE_PREFIX="mine", FAIL="steps setup")
    assert (run.returncode, precious.exists(), steps(run)) == (1, True, ["setup"])
    run = machine.setup(plan, "-Recreate", "-Only", "a;b", ENVSOLVE_PREFIX="mine")
    assert (run.returncode, precious.exists()) == (0, True)
    assert [path.name for path in machine.root.glob("mine*")] == ["mine"]
    assert build(run).words[-2:] == ["--only=a", "--only=b"]
    assert machine.setup(plan, "-NoBuild").of("conda") == []  # the prefix is remembered
    with output.busy(repo / ".envsolve"):
        assert "is at work on" in machine.setup(plan).stderr


def test_a_lock_is_used_unless_it_is_stale(machine, plan_for):
    machine.studio("2019 Community", VS2019)
    plan = plan_for(machine.repo(), **APEX)
    lock = output.emit(plan) / "conda-explicit.lock"
    lock.write_text("# envsolve-input: another\n@EXPLICIT\n")
    run = machine.setup(plan)
    assert (run.returncode, run.of("conda")) == (1, [])
    assert "made for another plan" in run.stderr
    lock.write_text(f"# envsolve-input: {plan.digest}\r\n@EXPLICIT\r\n")
    assert machine.setup(plan, FAIL="steps setup").of("conda")[0].words[-2:] == [
        "--file",
        str(lock),
    ]


def test_an_installed_python_torch_and_toolkit(machine, plan_for):
    machine.studio("2019 Community", VS2019)
    base, repo = machine.install("Python 38/python.exe"), machine.repo()
    plan = plan_for(repo, **APEX)
    recipe = replace(plan.recipe, manager="venv", system_python=str(base), system_cuda="/CUDA 11")
    torch = replace(plan.torch, source="system")
    run = machine.setup(
        replace(plan, recipe=recipe, torch=torch, toolkit=Toolkit("11.3", "system"))
    )
    assert (run.returncode, run.of("conda")) == (0, []), run.stderr
    env = build(run).env
    assert env["CUDA_HOME"] == "/CUDA 11"
    assert str(base.with_name("libs")) in folders(env, "LIB")
    assert (repo / ".envsolve/env/Lib/site-packages/envsolve-system.pth").exists()


def test_in_the_users_own_shell(machine, plan_for):
    """Setup leaves the shell as it was. env.ps1 changes it, and a second time changes nothing."""
    machine.studio("2019 Community", VS2019)
    out = output.emit(plan_for(machine.repo(), **APEX))
    script = f"""
        function Show {{ [Environment]::GetEnvironmentVariables() | ConvertTo-Json -Compress }}
        function Get-CimInstance {{ @{{ FreePhysicalMemory = 9e6 }} }}
        Show; & {out}/setup.ps1; Show
        . {out}/env.ps1; Show
        . {out}/env.ps1; Show
        "$ErrorActionPreference $real" | ConvertTo-Json
    """
    run = machine.pwsh("-Command", script, PYTHONHOME=sys.base_prefix)
    before, after_setup, entered, again, leaked = map(json.loads, run.stdout.splitlines())
    assert before == after_setup
    assert entered == again
    assert leaked == "Continue "
    assert entered["MAX_JOBS"] == str(min(2, os.cpu_count()))
    # As env.bat calls it.
    machine.pwsh(
        "-File", out / "env.ps1", "-Export", out / "changes", PYTHONHOME=sys.base_prefix, MAX_JOBS=1
    )
    before["MAX_JOBS"] = entered["MAX_JOBS"]
    changes = dict(line.split("=", 1) for line in (out / "changes").read_text("utf-8").splitlines())
    assert {name: value for name, value in (before | changes).items() if value} == entered
    assert "MAX_JOBS" not in changes  # the user's own is kept
    assert changes["PYTHONHOME"] == ""


def test_bad_usage_and_the_wrong_system(machine, plan_for):
    plan = plan_for(machine.repo(), **APEX)
    run = machine.setup(plan, "-Force")
    assert (run.returncode, run.stderr[:6]) == (2, "usage:")
    run = machine.setup(plan, OS="")
    assert (run.returncode, run.calls) == (1, [])
    assert "is for win-64" in run.stderr


def test_a_repo_with_nothing_to_compile_needs_no_visual_studio(machine, plan_for):
    machine.touch("plain/requirements.txt").write_text("torch==2.1.2\n")
    run = machine.setup(plan_for(machine.root / "plain"))
    assert (run.returncode, run.of("vswhere")) == (0, []), run.stderr
    assert steps(run) == ["setup"]
