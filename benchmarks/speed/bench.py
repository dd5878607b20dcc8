"""The programs that are measured, the repos that they are given, and the stopwatch."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
FLAGS = ("--gpu", "RTX 3090", "--sources", "pypi,conda-forge")
FORGE = ("--override-channels", "--channel", "conda-forge")
_PAPER = {
    "README.md": "Tested with Python 3.10 and PyTorch 2.1.2.\n\n    pip install .\n",
    "requirements.txt": "torch==2.1.2\ntorchvision\nscipy\neinops\ntqdm\npyyaml\n",
    "train.py": "import torch, torchvision, scipy, einops, tqdm, yaml\nimport probe_cuda\n",
}

Command = Sequence[str | Path]


class Figure(NamedTuple):
    measure: str
    unit: str
    ours: float
    against: str
    theirs: float
    most: float  # the target for ours / theirs

    def __str__(self) -> str:
        ours, theirs = (
            f"{n:,.{0 if n >= 30 else 2}f} {self.unit}" for n in (self.ours, self.theirs)
        )
        ratio = f"{self.ours / self.theirs:.2f} | {self.most:.2g}"
        return f"| {self.measure} | {ours} | {self.against}: {theirs} | {ratio} |"


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    cpu: float  # seconds, user and system, with its children's: other work disturbs them less


class Bench:
    """Both sides are installed as users install them: from wheels, with their bytecode."""

    def __init__(self, work: Path) -> None:
        work.mkdir(parents=True, exist_ok=True)
        self.work, self.log = work, work / "log.txt"
        self.envsolve, self.conda_lock = work / "venv/bin/envsolve", work / "venv/bin/conda-lock"
        uv: Command = [sys.executable, "-m", "uv"]
        self.run([*uv, "venv", "--allow-existing", "-p", sys.executable, work / "venv"])
        install: Command = [*uv, "pip", "install", "-p", work / "venv", "--compile-bytecode"]
        self.run([*install, "--reinstall-package", "envsolve", ROOT, "conda-lock"])

    def conda(self) -> Path:
        program = self.work / "conda/bin/conda"
        if not program.exists():
            self.run(["micromamba", "create", "-y", "-p", program.parents[1], *FORGE, "conda"])
        return program

    def paper(self, name: str) -> Path:
        """A fresh, small repo with a CUDA extension."""
        repo = self.work / name
        shutil.rmtree(repo, ignore_errors=True)
        shutil.copytree(ROOT / "benchmarks" / "probe", repo)
        for file, text in _PAPER.items():
            (repo / file).write_text(text)
        return repo

    def run(
        self,
        command: Command,
        env: Mapping[str, str] = {},
        *,
        cwd: Path | None = None,
        codes: Container[int] = (0,),
    ) -> Usage:
        """The times and peak memory of a whole process."""
        with self.log.open("a") as log:
            begun = time.perf_counter()
            process = subprocess.Popen(
                command, stdout=log, stderr=log, cwd=cwd or self.work, env={**os.environ, **env}
            )
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in codes:
            raise SystemExit(f"{' '.join(map(str, command))} failed; see {self.log}")
        cpu = usage.ru_utime + usage.ru_stime
        return Usage(time.perf_counter() - begun, usage.ru_maxrss / 1024, cpu)


def in_turns(rounds: int, *sides: Callable[[], Usage]) -> list[Usage]:
    """Each side's median times and greatest memory, after a round that fills the caches."""
    runs = [[side() for side in sides] for _ in range(rounds + 1)][1:]
    return [
        Usage(
            statistics.median(run.seconds for run in own),
            max(run.megabytes for run in own),
            statistics.median(run.cpu for run in own),
        )
        for own in zip(*runs, strict=True)
    ]
