import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from envsolve import output, solver
from envsolve.kb import Knowledge
from envsolve.model.plan import Gpu
from envsolve.model.request import Request
from envsolve.model.target import InstalledCompiler, Target
from envsolve.scanning import scan
from tests.setup import recorded_runner
from tests.support import program

SETUP = """from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
setup(name="op", ext_modules=[CUDAExtension("op", ["op.cu"])],
      cmdclass={"build_ext": BuildExtension})
"""
KERNEL = "#include <torch/extension.h>\n__global__ void k(float *x) { *x = ceil(*x); }\n"


class Machine:
    """A Windows machine made of stand-ins, in a folder."""

    def __init__(self, root, cache):
        self.root = root
        self.program = root / "stand_in"
        source = Path(__file__).with_name("stand_in.py").read_text()
        self.program.write_text(f"#!{sys.executable} -S\n{source}")
        self.program.chmod(0o755)
        for name in (
            "Program Files (x86)/Microsoft Visual Studio/Installer/vswhere.exe",
            "Windows/System32/cmd.exe",
            "Mini conda/Scripts/conda.exe",
        ):
            self.install(name)
        self.touch("Mini conda/condabin/conda.bat").chmod(0o755)
        self.env = {
            "OS": "Windows_NT",
            "PATH": str(root / "Mini conda/condabin"),
            "ProgramFiles(x86)": str(root / "Program Files (x86)"),
            "SystemRoot": str(root / "Windows"),
            "USERPROFILE": str(root / "me"),
            "LOCALAPPDATA": str(root / "me/Local"),
            "ProgramData": str(root / "Data"),
            "STUDIOS": str(root / "Visual Studio 工具"),
            "SDK": str(self.touch("Windows Kits/ucrt/corecrt.h").parent),
            "CALLS": str(root / "calls"),
            "HOME": str(cache),
            "ENVSOLVE_PYTHON": recorded_runner.put_at(root / "runner.exe"),
            "LANG": "C.UTF-8",
            "POWERSHELL_TELEMETRY_OPTOUT": "1",
            "POWERSHELL_UPDATECHECK": "Off",
        }

    def touch(self, name):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        return path

    def install(self, name):
        path = self.touch(name)
        path.unlink()
        path.symlink_to(self.program)
        return path

    def studio(self, name, *toolsets):
        home = Path(self.env["STUDIOS"], name)
        self.touch(home / "VC/Auxiliary/Build/vcvarsall.bat")
        for toolset in toolsets:
            self.touch(home / "VC/Tools/MSVC" / toolset / "bin/Hostx64/x64/cl.exe")
        return home

    def repo(self, name="repo", kernel=KERNEL):
        self.touch(f"{name}/setup.py").write_text(SETUP)
        self.touch(f"{name}/op.cu").write_bytes(kernel.encode())
        return self.root / name

    def pwsh(self, *words, **env):
        """Runs PowerShell. The result has the stand-ins' calls during that run."""
        pwsh = shutil.which("pwsh")
        if pwsh is None:
            pytest.skip("pwsh is not on PATH; conda-forge's `powershell` has it")
        calls = Path(self.env["CALLS"])
        calls.write_text("")
        env = self.env | {name: str(value) for name, value in env.items()}
        # conda-forge's pwsh is a script that needs the system's tools.
        program(self.root / "system/powershell", f'exec {pwsh} "$@"')
        env["PATH"] += f":{self.root}/system:{os.defpath}"
        env |= {name: value for name, value in os.environ.items() if name.startswith("DOTNET_")}
        done = subprocess.run(
            [pwsh, "-NoProfile", *map(str, words)],
            env=env,
            cwd=self.root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )
        done.calls = [SimpleNamespace(**json.loads(x)) for x in calls.read_text().splitlines()]
        done.of = lambda name: [call for call in done.calls if call.name == name]
        return done

    def setup(self, plan, *switches, **env):
        return self.pwsh("-File", output.emit(plan) / "setup.ps1", *switches, **env)


@pytest.fixture
def machine(tmp_path_factory):
    if os.name == "nt":
        pytest.skip("the stand-ins are POSIX scripts; on Windows, the workflow builds for real")
    # Not tmp_path, which is too long to count as a plain prefix.
    with tempfile.TemporaryDirectory(dir="/tmp") as root:
        yield Machine(Path(root).resolve(), tmp_path_factory.getbasetemp())


@pytest.fixture(scope="session")
def plan_for():
    """A plan for an RTX 3090 on Windows, made where the toolsets `msvc` are installed."""
    facts = Knowledge().checked()

    def plan(repo, msvc=(), **options):
        compilers = tuple(InstalledCompiler(name="msvc", version=version) for version in msvc)
        target = Target(platform="win-64", gpus=(Gpu("sm_86", 86),), compilers=compilers)
        return solver.solve(scan(repo), target, Request(**options), facts)

    return plan
