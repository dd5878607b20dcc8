"""A first install beside the authors' commands, a second checkout, and installs with little to do.

    python -m benchmarks.speed.compiling WORK [--no-authors] FLAGS...

FLAGS are those of `envsolve install`. It installs no peer, so it also runs on a machine that is
offline, with --sources system. Exits 1 if a target is missed.
"""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.speed.bench import ROOT, Command, Figure

# As paper repos have them: folders with a setup.py each, and one that holds several extensions.
FOLDERS = {"ops/first": ("first",), "ops/second": ("second",), "ops/rest": ("third", "fourth")}
_SETUP = """from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

extensions = [CUDAExtension(name, [name + ".cpp", name + "_kernel.cu"]) for name in {names}]
setup(name="{names[0]}", ext_modules=extensions, cmdclass={{"build_ext": BuildExtension}})
"""
_BINDING = "#include <torch/extension.h>\nat::Tensor axpy(double, at::Tensor, at::Tensor);\n"


def paper(repo: Path) -> Path:
    kernel, mark, binding = (ROOT / "benchmarks/probe/probe.cu").read_text().partition("PYBIND11")
    shutil.rmtree(repo, ignore_errors=True)
    for folder, names in FOLDERS.items():
        (repo / folder).mkdir(parents=True)
        (repo / folder / "setup.py").write_text(_SETUP.format(names=names))
        for name in names:
            (repo / folder / f"{name}_kernel.cu").write_text(kernel)
            (repo / folder / f"{name}.cpp").write_text(_BINDING + mark + binding)
    steps = "".join(f"pip install ./{folder}\n" for folder in FOLDERS)
    (repo / "README.md").write_text(f"# Install\n```\n{steps}```\n# Run\n`python train.py`\n")
    (repo / "train.py").write_text("import torch\nimport first, second, third, fourth\n")
    return repo


def _timed(command: Command, log: Path, **env: str) -> float:
    begun = time.perf_counter()
    with log.open("w") as file:
        if subprocess.call(command, stdout=file, stderr=file, env=os.environ | env):
            raise SystemExit(f"{' '.join(map(str, command))} failed; see {log}")
    return time.perf_counter() - begun


def figures(work: Path, flags: Sequence[str], *, authors: bool) -> Iterator[Figure]:
    shutil.rmtree(work / "cache", ignore_errors=True)
    one, two = paper(work / "one"), paper(work / "two")

    def install(repo: Path, name: str) -> float:
        command = [sys.executable, "-m", "envsolve", "install", str(repo), "--no-try", *flags]
        return _timed(command, work / f"{name}.log", ENVSOLVE_CACHE=str(work / "cache"))

    first = install(one, "first")
    yield Figure("Nothing to do", "s", install(one, "again"), "the first install", first, 0.02)
    yield Figure("A second checkout", "s", install(two, "second"), "the first install", first, 0.15)
    with (one / "ops/rest/third.cpp").open("a") as file:
        file.write("// edited\n")
    install(one, "edit")
    compiled = re.findall(r"(?m)^compiled ", (work / "edit.log").read_text())
    yield Figure("Compiled after an edit", "files", len(compiled), "edited", 1, 1)
    if authors:
        # In a finished environment, which favours them, and with no cache.
        script = (
            'source "$0"; set -e; for f; do python -m pip install --no-build-isolation "$f"; done'
        )
        folders = [paper(work / "authors") / folder for folder in FOLDERS]
        command: Command = ["bash", "-c", script, two / ".envsolve/env.sh", *folders]
        theirs = _timed(command, work / "authors.log", ENVSOLVE_SETUP="1", PIP_NO_INDEX="1")
        yield Figure("The first install", "s", first, "the authors' commands", theirs, 0.15)


def main() -> None:
    work, *words = sys.argv[1:]
    flags, missed = [word for word in words if word != "--no-authors"], False
    for figure in figures(Path(work).resolve(), flags, authors=flags == words):
        print(figure, flush=True)
        missed |= figure.ours > figure.most * figure.theirs
    sys.exit(missed)


if __name__ == "__main__":
    main()
