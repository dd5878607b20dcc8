"""Proving that the tools are the planned ones and that their work is good. Written by envsolve."""

import json
import os
import re
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Dict, Iterator, List, Tuple

from . import building, companions, gpu_code, jit, report, staleness, starts
from .context import OUT, PLAN, RECIPE, STATE, capture
from .probing import probe
from .report import Check
from .tools import Failure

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


def _last_line(text: str) -> str:
    return "".join(text.strip().splitlines()[-1:])


def _inspect(modules: Dict[str, str]) -> Dict[str, Any]:
    """Ask a fresh Python, since a bad library can take its process down."""
    with tempfile.TemporaryFile() as log:
        code = probe("inspect_torch", [json.dumps(modules)], log, env=_ISOLATED)
        log.seek(0)
        text = log.read().decode(errors="replace")
    found = dict(map(json.loads, re.findall(r"^envsolve: (.*)$", text, re.MULTILINE)))
    return dict(found, crash=_last_line(text) if code else "")


def _tools(seen: Dict[str, Any]) -> Iterator[Check]:
    torch = PLAN["torch"]
    planned = f"{torch['version']} for CUDA {torch['cuda']}"
    used = seen.get("torch") or seen["crash"]
    yield Check("torch", used == planned, used if used == planned else f"{used}, not {planned}")
    compiler, toolkit = PLAN["compiler"], PLAN["toolkit"]
    if compiler:
        gcc = compiler["name"] == "gcc"
        program = os.environ.get("CXX", "c++") if gcc else "cl"
        text = capture(program, *(["-dumpfullversion", "-dumpversion"] if gcc else [])).stdout
        version = "".join(re.findall(r"\d+\.\d+\.\d+", text)[:1])
        detail = f"{compiler['name']} {version or _last_line(text)} ({shutil.which(program)})"
        # env.ps1 may have entered another toolset that suits the plan as well.
        entered = "" if gcc else os.environ.get("ENVSOLVE_MSVC", "").rpartition(".")[0]
        yield Check("compiler", version.startswith((entered or compiler["version"]) + "."), detail)
    if toolkit and "torch" in seen:
        nvcc = os.path.join(seen.get("cuda_home") or "", "bin", "nvcc")
        text = capture(nvcc, "--version").stdout
        version = "".join(re.findall(r"release (\d+\.\d+)", text))
        home = os.path.realpath(RECIPE["system_cuda"] or sys.prefix)
        ours = Path(home) in Path(os.path.realpath(nvcc)).parents
        detail = f"{version or _last_line(text)} ({nvcc})"
        yield Check("nvcc", ours and version == toolkit["version"], detail)
    if seen.get("gpu"):
        yield Check("torch on the GPU", *seen["gpu"])


def _kernel(*, run: bool) -> Iterator[Check]:
    if not PLAN["toolkit"]:
        return
    nvcc = os.path.join(os.environ["CUDA_HOME"], "bin", "nvcc")
    sms = [arch.replace(".", "") for arch in PLAN["arch_list"]]
    flags = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in sms]
    # On Windows nvcc would otherwise enter MSVC's environment a second time.
    gcc = PLAN["compiler"]["name"] == "gcc"
    flags += ["-ccbin", os.environ["CC"]] if gcc else ["--use-local-env"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cu").write_text(_KERNEL)
        flags += ["--cudart=shared", "-lstdc++"] if run and os.name != "nt" else []
        target = ["-o", "kernel.exe"] if run else ["-c"]
        done = capture(nvcc, *flags, "kernel.cu", *target, cwd=Path(folder))
        if run and not done.returncode:
            library = os.pathsep.join(str(p) for p in Path(nvcc).parent.parent.glob("lib*"))
            os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(
                filter(None, (os.environ.get("LD_LIBRARY_PATH"), library))
            )
            done = capture(Path(folder, "kernel.exe"))
    worked = "compiled and ran" if run else "compiled (the last check runs it on a planned GPU)"
    yield Check(
        "test kernel", not done.returncode, done.stdout.strip() if done.returncode else worked
    )


def _code(name: str, files: List[Path], *, cuda: bool) -> Iterator[Check]:
    held = [(file, gpu_code.read(file.read_bytes())) for file in files]
    held = [(file, code) for file, code in held if code.native or code.ptx]
    if cuda and not held:
        yield Check(name, False, "was built without its CUDA part" if files else "is not built")
    for file, code in held:
        isolated = PLAN["toolchain"].get("isolated", ())
        lacking = [gpu["name"] for gpu in PLAN["gpus"] if not code.runs_on(gpu["sm"], isolated)]
        detail = f"holds {code}" + (
            f", which cannot run on {', '.join(lacking)}" if lacking else ""
        )
        yield Check(file.name, not lacking, detail)


def toolchain() -> None:
    """A check of seconds, before a build of minutes."""
    with ThreadPoolExecutor() as pool:  # torch's first import is slow
        seen = pool.submit(_inspect, {})
        kernel = list(_kernel(run=False))
    checks = [*_tools(seen.result()), *kernel]
    report.show(checks)
    failed = [check.name for check in checks if not check.ok]
    if failed:
        raise Failure(f"verification failed: {', '.join(failed)}")


def _parts() -> Iterator[Tuple[str, List[Check], Dict[str, str]]]:
    """Each thing that setup builds: its name, the checks of its files, and its modules' files."""
    for install in RECIPE["installs"]:
        found = building.libraries(install)
        checks = list(_code(install["path"], list(found.values()), cuda=install["cuda"]))
        yield install["path"], checks, {module: str(file) for module, file in found.items()}
    for call in jit.jit_calls():
        files = jit.libraries(call)
        cuda = call.get("cuda_sources") or any(s.endswith(".cu") for s in call.get("sources", ()))
        checks = list(_code(call["name"], files, cuda=bool(cuda)))
        yield call["name"], checks, {file.stem: str(file) for file in files}
    for job in jit.jit_files():
        files = jit.libraries_of_file(job)
        checks = list(_code(job["file"], files, cuda=False))
        yield job["file"], checks, {file.stem: str(file) for file in files}
    missing = companions.missing()
    for companion in companions.planned():
        name, module = companion["name"], companion["module"]
        cuda = any(install["cuda"] for install in (companion["source"] or {}).get("installs", ()))
        checks = list(_code(name, list(companions.libraries(companion).values()), cuda=cuda))
        if name in missing:
            yield name, [Check(name, False, "is not installed")], {}
        else:
            yield name, checks, {module: ""} if module else {}


def everything(*flags: str) -> Dict[str, Any]:
    """Check the tools, what was built and the entries. After --no-build or --only, a part that is
    not there yet is no failure."""
    if report.REPORT.exists():
        report.REPORT.unlink()
    partial = next((name for name in ("no-build", "only") if f"--{name}" in flags), "")
    parts = list(_parts())
    # First and alone, as the first import of torch compiles bytecode that the others then find.
    seen = _inspect({module: file for part in parts for module, file in part[2].items()})
    # An entry would compile its JIT extensions as it is imported.
    waiting = partial == "no-build" and (
        (bool(RECIPE["jit"]) and not all(c.ok for part in parts for c in part[1]))
        or any(map(jit.is_put_off, jit.jit_files()))
    )
    outcomes = starts.try_entries(untried=waiting)
    checks, unbuilt = [*_tools(seen), *_kernel(run=bool(seen.get("gpu")))], []
    crashed = (False, seen["crash"] or "crashed")
    for name, own, modules in parts:
        own += (Check(f"import {m}", *seen.get("import:" + m, crashed)) for m in modules)
        failed = not all(check.ok for check in own)
        if partial and (failed or not modules):
            unbuilt.append({"name": name, "required": failed, "cause": partial, "modules": ()})
        else:
            checks += own
    stale = staleness.stale_builds(STATE, OUT)
    if stale and partial:
        name = f"a rebuild ({'; '.join(stale)})"
        unbuilt.append({"name": name, "required": True, "cause": partial, "modules": ()})
    elif stale:
        checks.append(Check("builds", False, "; ".join(stale) + ". Run `envsolve install`"))
    return report.conclude(checks, outcomes, unbuilt, as_json="--json" in flags)
