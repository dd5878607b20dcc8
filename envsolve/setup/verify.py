"""Proving that the tools are the planned ones and that their work is good."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from envsolve.model import migrations
from envsolve.model.errors import EnvsolveError
from envsolve.model.programs import Finished
from envsolve.model.project.reach import LeftOut
from envsolve.model.report import Check, Report
from envsolve.model.requirements import name_of
from envsolve.model.values import Value, digest
from envsolve.probe import gpu_code, inspect_kernels, staleness
from envsolve.probe.files import write_atomic
from envsolve.setup import built, jit, probing, report, starts
from envsolve.setup.companions import Companions
from envsolve.setup.context import Setup

Partial = Literal["", "no-build", "only"]  # the flag by which not everything was built
_ISOLATED = {"PYTHONPATH": "", "PYTHONNOUSERSITE": "1", "PYTHONUTF8": "1"}
_KERNEL = r"""
#include <cstdio>
__global__ void square(int *x) { x[threadIdx.x] = threadIdx.x * threadIdx.x; }
int main() {
  int *device, host[8] = {0};
  cudaMalloc(&device, sizeof host);
  square<<<1, 8>>>(device);
  cudaError_t error = cudaGetLastError();
  cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost);
  printf("%s\n", cudaGetErrorString(error));
  return host[7] != 49;
}
"""


class _Seen(Value, frozen=True):
    """What probe/inspect_torch.py found, as far as it got."""

    torch: str = ""
    cuda_home: str | None = None
    gpu: tuple[bool, str] | None = None  # None where no planned GPU is here
    imports: dict[str, tuple[bool, str]] = msgspec.field(default_factory=dict)
    misfits: dict[str, str] = msgspec.field(default_factory=dict)  # built for another torch
    crash: str = ""


class _SeenFramework(Value, frozen=True):
    """What probe/inspect_framework.py found."""

    version: str = ""
    lacks: tuple[str, ...] = ()
    gpu: tuple[bool, str] | None = None
    crash: str = ""


class _Part(NamedTuple):
    name: str
    checks: list[Check]  # of its files
    modules: dict[str, str]  # the file of each; empty for a package


def _last_line(text: str) -> str:
    return "".join(text.strip().splitlines()[-1:])


def _output(setup: Setup, *command: object) -> str:
    done = setup.capture(*command)
    return done.stderr + done.stdout


def _ask(setup: Setup, module: str, subject: object, *more: object) -> object:
    """Ask a fresh Python, since a bad library can take its process down."""
    sms = [gpu.sm for gpu in setup.plan.gpus]
    asked = json.dumps([subject, sms, setup.plan.toolchain.gpu_visible, *more])
    with tempfile.TemporaryFile() as log:
        worked = probing.run_confined(setup, module, [asked], log, env=_ISOLATED)
        log.seek(0)
        text = log.read().decode(errors="replace")
    answers = re.findall(r"(?m)^envsolve: (.*)$", text) or ["{}"]
    crash = "" if worked else _last_line(text)
    return json.loads(answers[-1]) | {"crash": crash}


def _inspect(setup: Setup, modules: Mapping[str, str]) -> _Seen:
    return msgspec.convert(_ask(setup, "inspect_torch", modules, bool(setup.plan.torch)), _Seen)


def _frameworks(setup: Setup) -> Iterator[Check]:
    """Check that JAX and TensorFlow, where they are to use the GPU, will not fall to the CPU."""
    for planned in (one for one in setup.plan.frameworks if one.cuda and one.name != "torch"):
        seen = msgspec.convert(_ask(setup, "inspect_framework", planned.name), _SeenFramework)
        if not seen.version:
            yield Check(planned.name, False, seen.crash)
        elif seen.version.partition(".post")[0] != planned.version.partition(".post")[0]:
            yield Check(planned.name, False, f"{seen.version}, not {planned.version}")
        elif seen.lacks:
            yield Check(planned.name, False, f"{seen.version} lacks {', '.join(seen.lacks)}")
        else:
            yield Check(planned.name, True, f"{seen.version} for CUDA {planned.cuda}")
            if seen.gpu or seen.crash:
                yield Check(f"{planned.name} on the GPU", *(seen.gpu or (False, seen.crash)))


def _kernel_libraries(setup: Setup) -> Iterator[Check]:
    """Where there is no framework, check what the repo computes with in its place."""
    plan = setup.plan
    tops = {name_of(line).partition("-")[0] for line in plan.recipe.packages.requirements}
    names = sorted(
        tops.intersection(inspect_kernels.WORKS) - (set() if plan.toolkit else {"numba"})
    )
    if names and not plan.frameworks:
        seen = msgspec.convert(_ask(setup, "inspect_kernels", names), _Seen)
        if seen.crash:
            yield Check(f"{', '.join(names)} on the GPU", False, seen.crash)
        yield from (Check(f"{name} on the GPU", *found) for name, found in seen.imports.items())


def _misfits(setup: Setup, seen: _Seen) -> Iterator[Check]:
    for package, why in seen.misfits.items():
        if name_of(package) not in setup.recipe.packages.optional:
            yield Check(package, False, f"is built for another torch: {why}")


def _tools(setup: Setup, seen: _Seen) -> Iterator[Check]:
    plan = setup.plan
    if plan.torch:
        planned, used = f"{plan.torch.version} for CUDA {plan.torch.cuda}", seen.torch or seen.crash
        yield Check("torch", used == planned, used if used == planned else f"{used}, not {planned}")
    if plan.compiler:
        if plan.compiler.name == "gcc":
            program, wanted = setup.variables.get("CXX", "c++"), plan.compiler.version
            text = _output(setup, program, "-dumpfullversion", "-dumpversion")
        else:  # env.ps1 may have entered another toolset that suits the plan as well
            entered = setup.variables.get("ENVSOLVE_MSVC", "").rpartition(".")[0]
            program, wanted, text = "cl", entered or plan.compiler.version, _output(setup, "cl")
        version = "".join(re.findall(r"\d+\.\d+\.\d+", text)[:1])
        detail = f"{plan.compiler.name} {version or _last_line(text)} ({setup.which(program)})"
        yield Check("compiler", version.startswith(f"{wanted}."), detail)
    if plan.toolkit and (seen.torch or not plan.torch):
        home = seen.cuda_home if plan.torch else setup.variables.get("CUDA_HOME")
        nvcc = Path(home or "", "bin", "nvcc")
        text = _output(setup, nvcc, "--version")
        version = "".join(re.findall(r"release (\d+\.\d+)", text))
        ours = Path(plan.recipe.system_cuda or setup.prefix).resolve() in nvcc.resolve().parents
        detail = f"{version or _last_line(text)} ({nvcc})"
        yield Check("nvcc", ours and version == plan.toolkit.version, detail)
    if seen.gpu:
        yield Check("torch on the GPU", *seen.gpu)


def _kernel(setup: Setup, *, last: bool, run: bool = False) -> Iterator[Check]:
    plan, variables = setup.plan, setup.variables
    if not (plan.toolkit and plan.compiler):
        return
    home = Path(variables["CUDA_HOME"])
    flags = gpu_code.gencode_flags(plan.arch_list)
    # On Windows nvcc would otherwise enter MSVC's environment a second time.
    flags += ["-ccbin", variables["CC"]] if plan.compiler.name == "gcc" else ["--use-local-env"]
    kept = setup.state / f"kernel-{digest(plan.toolchain)}.o"  # from the check before the builds
    with tempfile.TemporaryDirectory() as scratch:
        folder, nvcc = Path(scratch), [home / "bin/nvcc", *flags]
        if last and kept.exists():
            shutil.move(kept, folder / "kernel.o")
            done = Finished(0, "", "")
        else:
            (folder / "kernel.cu").write_text(_KERNEL)
            done = setup.capture(*nvcc, "kernel.cu", "-c", "-o", "kernel.o", cwd=folder)
        if not last and (folder / "kernel.o").exists():
            shutil.move(folder / "kernel.o", kept)
        if run and not done.code:
            shared = [] if setup.windows else ["--cudart=shared", "-lstdc++"]
            done = setup.capture(*nvcc, *shared, "kernel.o", "-o", "kernel.exe", cwd=folder)
        if run and not done.code:
            folders = [variables.get("LD_LIBRARY_PATH"), *map(str, home.glob("lib*"))]
            env = {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}
            done = setup.capture(folder / "kernel.exe", env=env)
    if done.code:
        yield Check("test kernel", False, (done.stdout + done.stderr).strip())
    elif run:
        yield Check("test kernel", True, "compiled and ran")
    else:
        yield Check("test kernel", True, "compiled (the last check runs it on a planned GPU)")


def _gpu_code(setup: Setup, name: str, files: Iterable[Path], *, cuda: bool) -> list[Check]:
    """Check that each library has code for every planned GPU. `cuda`: one must have some."""
    plan, checks, paths = setup.plan, [], list(files)
    for file in paths:
        code = gpu_code.read(file.read_bytes())
        if code.native or code.ptx:
            lacking = [g.name for g in plan.gpus if not code.runs_on(g.sm, plan.toolchain.isolated)]
            fault = f", which cannot run on {', '.join(lacking)}" if lacking else ""
            checks.append(Check(file.name, not lacking, f"holds {code}{fault}"))
    if cuda and not checks:
        return [Check(name, False, "was built without its CUDA part" if paths else "is not built")]
    return checks


def toolchain(setup: Setup) -> None:
    """A check of seconds, before a build of minutes. Raises if it fails."""
    with ThreadPoolExecutor() as pool:  # torch's first import is slow
        seen = pool.submit(_inspect, setup, {})
        kernel = list(_kernel(setup, last=False))
    checks = [*_tools(setup, seen.result()), *kernel]
    report.show(checks)
    if failed := [check.name for check in checks if not check.ok]:
        raise EnvsolveError(f"verification failed: {', '.join(failed)}")


def _parts(setup: Setup) -> Iterator[_Part]:
    """Each thing that setup builds."""

    def part(name: str, found: Mapping[str, Path], cuda: bool) -> _Part:
        checks = _gpu_code(setup, name, found.values(), cuda=cuda)
        return _Part(name, checks, {module: str(file) for module, file in found.items()})

    for install in setup.recipe.installs:
        folder, suffix = built.folder_of(install, setup.repo), setup.interpreter.ext_suffix
        found = built.libraries(setup, install, setup.repo)
        found = found or migrations.libraries_in_place(setup.state, folder, suffix)
        yield part(install.path, found, install.cuda)
    for call in jit.calls(setup):
        yield part(call.name, {file.stem: file for file in call.libraries()}, call.has_cuda)
    for script in jit.scripts(setup):
        yield part(script.file, {file.stem: file for file in script.libraries()}, False)
    for companion in Companions(setup).all:
        name, planned = companion.name, companion.planned
        if companion.is_done():
            cuda = bool(planned.source) and any(install.cuda for install in companion.installs)
            checks = _gpu_code(setup, name, companion.libraries().values(), cuda=cuda)
            yield _Part(name, checks, {planned.module: ""} if planned.module else {})
        else:
            yield _Part(name, [Check(name, False, "is not installed")], {})


def stale_builds(setup: Setup) -> list[str]:
    old = migrations.stale_builds(setup.state, setup.repo)
    return old or staleness.stale_builds(setup.state, setup.folder, setup.variables)


def everything(setup: Setup, partial: Partial = "") -> Report:
    """Check the tools, what was built and the entries.

    After a `partial` build, a part that is not there yet is no failure.
    """
    (setup.state / "report.json").unlink(missing_ok=True)
    parts = list(_parts(setup))
    files = {name: file for part in parts for name, file in part.modules.items()}
    # An entry would compile its JIT extensions as it is imported.
    all_built = all(check.ok for part in parts for check in part.checks)
    put_off = any(script.is_put_off() for script in jit.scripts(setup))
    waiting = partial == "no-build" and (put_off or (bool(setup.recipe.jit) and not all_built))
    with ThreadPoolExecutor() as pool:
        inspected = pool.submit(_inspect, setup, files)
        if not setup.in_sites("torch/__pycache__"):
            inspected.result()  # it compiles the bytecode that the entries then find
        results = starts.try_entries(setup, untried=waiting)
    seen = inspected.result()
    checks, unbuilt = [*_tools(setup, seen), *_kernel(setup, last=True, run=bool(seen.gpu))], []
    checks += (*_frameworks(setup), *_kernel_libraries(setup), *_misfits(setup, seen))
    crashed = (False, seen.crash or "crashed")
    for name, own, modules in parts:
        own += (Check(f"import {m}", *seen.imports.get(m, crashed)) for m in modules)
        failed = not all(check.ok for check in own)
        if partial and (failed or not modules):
            unbuilt.append(LeftOut(name, "", required=failed, cause=partial))
        else:
            checks += own
    stale = "; ".join(stale_builds(setup))
    if stale and partial:
        unbuilt.append(LeftOut(f"a rebuild ({stale})", "", required=True, cause=partial))
    elif stale:
        checks.append(Check("builds", False, f"{stale}. Run `envsolve install`"))
    return report.conclude(setup, checks, results, unbuilt)


class Work:
    """The record that a check has passed.

    `inputs` are taken before it starts, so that an edit made meanwhile is seen the next time.
    """

    def __init__(self, state: Path, kind: str, what: object, inputs: object) -> None:
        self._record = state / "work" / f"{kind}-{digest(what)}.done"
        self._inputs = digest(inputs).encode()

    def is_done(self) -> bool:
        return self._record.exists() and self._record.read_bytes() == self._inputs

    def begin(self) -> None:
        self._record.unlink(missing_ok=True)

    def end(self) -> None:
        write_atomic(self._record, self._inputs)
