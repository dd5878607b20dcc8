import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import typer
from msgspec.structs import replace
from typer.testing import CliRunner

import envsolve
from envsolve.cli.diagnose import diagnose as command
from envsolve.kb import Knowledge
from envsolve.model.failures import Failure
from envsolve.model.plan import Gpu
from envsolve.repair.diagnosis import advice, constraints, diagnose
from envsolve.repair.diagnosis.packages import Installs
from envsolve.repair.diagnosis.reading import LogFacts
from envsolve.repair.diagnosis.signatures import load_signatures
from envsolve.repair.diagnosis.stream import Hit
from tests.diagnosis.environments import proposed, search_for

MISMATCH = """\
torch.__version__ = 2.1.2+cu121
The detected CUDA version (11.8) mismatches the version that was used to compile
PyTorch (12.1). Please make sure to use the same CUDA versions.
"""
GATE = "host_config.h:132:2: error: #error -- unsupported GNU version! gcc versions later than 10"
THC = "op.cu:1:10: fatal error: THC/THC.h: No such file or directory"

SETUP = """\
from setuptools import setup
from torch.utils.cpp_extension import CUDAExtension
setup(name="op", ext_modules=[CUDAExtension("op", ["op.cu"])])
"""


def findings(log, *more):
    return diagnose(io.BytesIO(log.encode()), *more).findings


def commands(log, *more):
    return [line for line in findings(log, *more)[0].fix.splitlines() if not line.startswith("#")]


def test_the_toolkit_moves_before_torch_does():
    live = "\n".join(commands(MISMATCH))
    assert "cuda-nvcc=12.1" in live
    assert "gxx_linux-64=11" in live
    assert "torch" not in live
    assert "#   python -m pip install torch==2.1.2+cu118" in findings(MISMATCH)[0].fix


@pytest.mark.parametrize(("arch", "least"), [("90a", (12, 0)), ("120f", (12, 9))])
def test_a_letter_after_an_architecture_needs_a_later_nvcc(arch, least):
    log = f"nvcc fatal   : Unsupported gpu architecture 'compute_{arch}'"
    major, minor = re.search(r"Solved for .*nvcc (\d+)\.(\d+)", findings(log)[0].fix).groups()
    assert (int(major), int(minor)) >= least


def test_the_compiler_obeys_torch_as_well_as_nvcc():
    """nvcc 11.3 takes gcc 10, but torch 1.12 refuses it."""
    log = "/usr/local/cuda-11.3/bin/nvcc\ntorch=={}+cu113\n" + GATE
    assert "gxx_linux-64=10." in commands(log.format("1.11.0"))[0]
    assert "gxx_linux-64=9." in commands(log.format("1.12.1"))[0]


def test_an_arch_list_is_enough_where_older_code_runs_on_the_gpu():
    log = "torch==1.13.1+cu117\nValueError: Unknown CUDA arch ({}) or GPU not supported"
    assert commands(log.format("8.9")) == ["export TORCH_CUDA_ARCH_LIST=8.6"]
    assert any("pip install torch==2." in line for line in commands(log.format("9.0")))


def test_an_old_torch_is_offered_only_where_the_gpu_allows():
    assert "torch==1.10" in findings(THC, None, (Gpu("A100", 80),))[0].fix
    assert "torch==1." not in findings(THC, None, (Gpu("H100", 90),))[0].fix


def test_a_torch_that_the_log_does_not_show_is_left_alone():
    live = commands("OSError: CUDA_HOME environment variable is not set.")
    assert "torch.version.cuda" in live[0]
    assert not any("pip" in line for line in live)


def test_windows_gets_powershell():
    log = "D:\\env\\Lib\\site-packages\\torch\n" + MISMATCH
    assert '$env:CUDA_HOME = "$env:CONDA_PREFIX/Library"' in commands(log)


def test_the_repo_is_named_and_stays_text(make_repo):
    repo = make_repo({"setup.py": SETUP, "op.cu": "#include <THC/THC.h>\n"}, name="a b; $(c)")
    log, project = "torch==2.1.2+cu121\n" + THC, envsolve.scan(repo)
    assert "patches op.cu" in findings(log, project)[0].fix
    assert commands(log, project)[0] == f"envsolve resolve '{repo}' --torch 2.1.2"


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_every_fix_is_valid_bash_with_no_field_left():
    versions = {"python": "3.10", "torch": "2.1.2", "torch_cuda": "12.1", "cuda": "12.1"}
    named = {"name": "op", "requirement": "op>=1", "system": "win_amd64"}
    hit = Hit(1, "", {"symbol": "glm/glm.hpp", "arch": "86", "standard": "17", "sm": "86"} | named)
    facts, script = Knowledge().checked(), ""
    for entry in (entry for entry in load_signatures().values() if entry.cause):
        # Solving each would take seconds; the solver's commands are those of the tests above.
        plain = replace(entry, constraints=(), patched=False)
        found = advice.finding(
            plain, hit, LogFacts([], versions, None, Installs()), None, (), facts
        )
        assert found.summary
        assert constraints.filled(found.fix + found.summary, {}) is not None
        script += found.fix + "\n"
    script += findings(MISMATCH)[0].fix + "\n" + findings(GATE)[0].fix
    assert subprocess.run(["bash", "-n"], input=script.encode()).returncode == 0


@pytest.fixture
def plan(make_repo):
    repo = make_repo({"setup.py": SETUP, "op.cu": ""})
    return lambda **flags: envsolve.resolve(repo, platform="linux-64", glibc="2.31", **flags)


def limits(log, plan):
    """Those that `install` would put on the toolchain after that log."""
    found = findings(log)
    failures = [Failure(kind="diagnosed", name=one.cause, detail="") for one in found]
    search = search_for(plan, Path(plan.repo, "env"), *failures, findings=found)
    return [dict(change.specs) for change in proposed(search)]


def test_an_absent_numpy_is_the_cause_of_the_error_that_follows():
    log = "ModuleNotFoundError: No module named 'numpy'\nImportError: numpy.core.multiarray failed"
    assert [found.cause for found in findings(log + " to import")] == ["missing-module"]


def test_a_retry_solves_to_a_plan_that_needs_it_no_more(plan):
    first = plan(gpu="sm_86", torch="2.1")
    (retry,) = limits(GATE, first)
    assert (first.compiler.version, retry) == ("11", {"compiler": "<11"})
    second = plan(gpu="sm_86", torch="2.1", **retry)
    assert second.compiler.version == "10"
    assert limits(GATE, second) == []


def test_newer_syntax_is_retried_with_the_python_that_has_it(plan):
    log = "  FAIL app.py: TypeError: unsupported operand type(s) for |: 'type' and 'NoneType'"
    first = plan(gpu="sm_86", torch="2.1", python="3.9")
    assert limits(log, first) == [{"python": ">=3.10"}]
    assert not findings("TypeError: unsupported operand type(s) for |: 'float' and 'float'")


def test_no_retry_that_the_gpu_rules_out(plan):
    assert limits(THC, plan(gpu="sm_86", torch="2.1")) == [{"torch": "<1.11"}]
    assert limits(THC, plan(gpu="sm_90", torch="2.1")) == []


def run(*arguments, stdin=None):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, arguments, input=stdin)


def test_json_from_stdin():
    result = run("-", "--json", stdin=MISMATCH.encode("utf-16"))
    report = json.loads(result.stdout)
    assert result.exit_code == 0
    assert [(f["cause"], f["line"]) for f in report["findings"]] == [("cuda-torch-mismatch", 2)]
    assert report["versions"] == {"cuda": "11.8", "torch_cuda": "12.1", "torch": "2.1.2"}


def test_an_unknown_log_shows_its_first_error(tmp_path):
    (tmp_path / "log").write_text("compiling\nop.cu(7): error: expected a semicolon\n")
    result = run(str(tmp_path / "log"))
    assert result.exit_code == 0
    assert "line 2:\n  op.cu(7): error: expected a semicolon" in result.stdout
    assert json.loads(run(str(tmp_path / "log"), "--json").stdout)["findings"] == []


@pytest.mark.parametrize("name", ["absent.log", "."])
def test_a_log_that_cannot_be_read_is_bad_input(tmp_path, name):
    result = run(str(tmp_path / name))
    assert result.exit_code == 2
    assert "cannot be read" in result.stderr


def test_an_overlay_may_call_its_constraints_cures(tmp_path, monkeypatch):
    entry = "id = 'ours'\ncause = 'ours'\npatterns = ['site fault']\nsource = 'us'\n"
    text = f"format = 1\n[[entry]]\n{entry}cures = [{{ compiler = '<10' }}]\n"
    (tmp_path / "signatures.toml").write_text(text)
    monkeypatch.setenv("ENVSOLVE_KNOWLEDGE", str(tmp_path))
    assert "gxx_linux-64=9." in commands("site fault")[0]
