"""The CPU time of a first install beside the authors' `pip install`, for real extensions.

    python -m benchmarks.speed.extensions WORK LIST FLAGS...

LIST is a JSON file of {"source", "package", "module", "test"}: a checkout, its folder that has the
setup.py, what that installs, and the shell command of its tests. FLAGS are those of `envsolve
install`. The authors' command runs with this Python, which must have the same torch, and with this
shell's toolkit, compiler and TORCH_CUDA_ARCH_LIST, which must be the planned ones.
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.bench import Command

_TEST_SECONDS = "100"
# A name of internal linkage holds a hash of the source's path.
_BY_PATH = re.compile(r"_(GLOBAL__N_|INTERNAL)_\w+")


class Seconds(NamedTuple):
    install: float  # with planning and every check
    build: float  # of those, in the step that builds
    authors: float


def _cpu_of_children(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def _run(command: Command, log: Path, cwd: Path, **env: str) -> tuple[int, float, dict[str, float]]:
    """Return the exit code, the CPU seconds, and those used by the time that each step began."""
    steps: dict[str, float] = {}
    pipe, variables = subprocess.PIPE, os.environ | env
    run = subprocess.Popen(command, stdout=pipe, stderr=subprocess.STDOUT, cwd=cwd, env=variables)
    with log.open("wb") as file:
        for line in run.stdout or ():
            file.write(line)
            if line.startswith(b"==> "):
                steps.setdefault(line.split()[1].decode(), _cpu_of_children(run.pid))
    _, run.returncode, usage = os.wait4(run.pid, 0)
    return run.returncode, usage.ru_utime + usage.ru_stime, steps


def _kernels(libraries: list[Path]) -> list[str]:
    """Return each kernel's machine code."""
    dumps = (subprocess.getoutput(f"cuobjdump -sass '{file}'") for file in libraries)
    functions = (text for dump in dumps for text in dump.split("Function : ")[1:])
    found = (_BY_PATH.sub("", text.partition("..........")[0]) for text in functions)
    return sorted({re.sub(r"^\S*", "", text) for text in found})


def _paper(entry: dict[str, str], repo: Path) -> Path:
    shutil.copytree(entry["source"], repo / "extension")
    package = Path("extension", entry["package"])
    (repo / "README.md").write_text(f"```\npip install ./{package}\npython train.py\n```\n")
    (repo / "train.py").write_text(f"import torch\nimport {entry['module']}\n")
    return repo


def measure(work: Path, flags: list[str], entry: dict[str, str]) -> Seconds | None:
    name = Path(entry["source"]).name
    shutil.rmtree(work := work / name, ignore_errors=True)
    ours, theirs = _paper(entry, work / "ours"), _paper(entry, work / "authors")
    pip: Command = [sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps"]
    pip = [*pip, "--no-index", "--target", work / "site", theirs / "extension" / entry["package"]]
    command: Command = [sys.executable, "-m", "envsolve", "install", ours, "--no-try", *flags]
    cache = str(work / "cache")
    with ThreadPoolExecutor() as pool:
        other = pool.submit(_run, pip, work / "authors.log", theirs)
        code, install, steps = _run(command, work / "ours.log", Path.cwd(), ENVSOLVE_CACHE=cache)
    failed, authors, _ = other.result()
    if code or failed:
        print(f"| {name} | did not build; see its logs |", flush=True)
        return None
    wanted = list((work / "site").rglob("*.so"))
    made = [file for library in wanted for file in ours.rglob(library.name)]
    kernels = _kernels(wanted)
    same = f"{len(kernels)}, " + ("the same" if kernels == _kernels(made) else "DIFFERENT")
    script = f'source "$0" && {entry["test"]}'
    command = ["timeout", _TEST_SECONDS, "bash", "-c", script, ours / ".envsolve/env.sh"]
    code, _, _ = _run(command, work / "test.log", ours)
    build = steps["Verifying"] - steps["Building"]
    times = f"{install:.0f} s | {build:.0f} s | {authors:.0f} s"
    print(f"| {name} | {times} | {same} | {'fail' if code else 'pass'} |", flush=True)
    return Seconds(install, build, authors)


def main() -> None:
    work, listing, *flags = sys.argv[1:]
    entries = json.loads(Path(listing).read_text())
    print(
        "| Extension | Install | Its build | Authors | Kernels | Tests |",
        "|---" * 6 + "|",
        sep="\n",
    )
    with ThreadPoolExecutor() as pool:
        measured = pool.map(partial(measure, Path(work).resolve(), flags), entries)
        results = [one for one in measured if one]
    for part in ("install", "build"):
        mean = statistics.geometric_mean(getattr(one, part) / one.authors for one in results)
        print(f"The geometric mean of {part} / authors: {mean:.2f}")


if __name__ == "__main__":
    main()
