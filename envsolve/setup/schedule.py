"""Running builds side by side, and telling how far they are."""

import os
import re
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import IO, NamedTuple

from envsolve.model import events
from envsolve.model.errors import InputError
from envsolve.model.programs import Output
from envsolve.setup.context import Setup
from envsolve.setup.progress import about

_LINES_REPEATED = 20
_NOT_THERE_YET = re.compile(rb"ModuleNotFoundError|ImportError")


class Job(NamedTuple):
    name: str
    after: Sequence[str]  # the names of earlier jobs that must have ended
    run: Callable[[Output], bool]
    put_off: Callable[[], bool] = bool  # whether it ended well, but left the work for later


class _Progress:
    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.ended = file, 0
        self.due: set[str] = set()
        self.said: set[str] = set()
        self.running: set[str] = set()
        self.began, self.compiled = 0.0, 0  # when the first compile did, and how many have ended

    def _time_left(self, total: int) -> str:
        """Go by the pace so far, at which the compiles under way are half done."""
        if not self.compiled:
            return ""
        half = len(self.running) / 2
        pace = (time.monotonic() - self.began) / (self.compiled + half)
        seconds = pace * (total - self.ended - half)
        return f", {about(seconds)} left" if seconds >= 60 else ""

    def tell(self, left: list[str]) -> None:
        """Pass on what the shim has written since the last call. `left` are the unfinished jobs."""
        for line in self.file.readlines():
            what, _, name = os.fsdecode(line).rstrip().partition(" ")
            if what == "due":
                self.due.add(name)
            elif what == "began":
                self.running.add(name)
                self.began = self.began or time.monotonic()
            elif what in ("note", "warning"):
                if name not in self.said:
                    events.send("note" if what == "note" else "warning", name)
                self.said.add(name)
            else:
                self.running.discard(name)
                self.ended += 1
                self.compiled += what == "compiled"
                total = max(len(self.due), self.ended)
                parts = ", ".join(left[:4]) + (f" and {len(left) - 4} more" if left[4:] else "")
                count = f"{self.ended}/{total}{self._time_left(total)}"
                events.note(f"{what} {name} [{count}], building {parts}")
            if what != "due" and self.running:
                events.detail(f"compiling {', '.join(sorted(self.running))}")


def _logged(job: Job, *, alone: bool) -> tuple[bool, bytes]:
    """Run a job. Its output is held back only where that of several would be mixed."""
    if alone:
        return job.run(None), b""
    with tempfile.TemporaryFile() as log:
        worked = job.run(log)
        log.seek(0)
        return worked, log.read()


def job_limit(variables: Mapping[str, str]) -> int:
    """Return MAX_JOBS, or else the number of cores. torch would take a bad value for all."""
    jobs = variables.get("MAX_JOBS") or os.environ.get("MAX_JOBS") or str(os.cpu_count() or 1)
    if not re.fullmatch(r"[0-9]{1,9}", jobs):
        raise InputError(
            f"MAX_JOBS={jobs!r} is not a number", "Set it like MAX_JOBS=4, or unset it."
        )
    return max(int(jobs), 1)


def run_all(setup: Setup, jobs: Sequence[Job]) -> list[str]:
    """Run the jobs, and return the names of those that failed. The others may still be of use."""
    limit = max(int(setup.variables.get("MAX_JOBS") or 1), 1)
    workers = min(limit, len(jobs))
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/progress", "w+b") as file:
        # On Linux the shim keeps to the limit. Elsewhere it is shared out.
        share = max(limit // workers, 1) if setup.windows else limit
        setup.variables.update(ENVSOLVE_PROGRESS=file.name, MAX_JOBS=str(share))
        try:
            return _run(jobs, workers, _Progress(file))
        finally:
            del setup.variables["ENVSOLVE_PROGRESS"]
            setup.variables["MAX_JOBS"] = str(limit)


def _run(jobs: Sequence[Job], workers: int, progress: _Progress) -> list[str]:
    waiting, failed, again = dict(enumerate(jobs)), [], []
    running: dict[Future[tuple[bool, bytes]], int] = {}
    last = b""  # the end of the latest failed log
    with ThreadPoolExecutor(workers) as pool:
        while waiting or running:
            left = sorted([*waiting, *running.values()])
            for number, job in list(waiting.items()):
                blocked = any(jobs[n].name in job.after for n in left if n < number)
                if not blocked and len(running) < workers:
                    events.step(f"Building {job.name}")
                    running[pool.submit(_logged, job, alone=workers == 1)] = number
                    del waiting[number]
            ended = wait(running, 0.5, FIRST_COMPLETED).done
            progress.tell([jobs[number].name for number in left])
            for future in ended:
                job, (worked, log) = jobs[running.pop(future)], future.result()
                if not worked and workers > 1 and _NOT_THERE_YET.search(log):
                    again.append(job)  # its script may import what another build gives
                    continue
                for line in log.decode(errors="replace").splitlines():
                    events.detail(line)
                if not worked:
                    failed.append(job.name)
                    last = b"".join(log.splitlines(True)[-_LINES_REPEATED:])
                built = worked and not job.put_off()
                events.step(f"{'Built' if built else 'Did not build'} {job.name}")
                events.end_step()
            if ended and running:
                events.quiet_step(f"Building {', '.join(jobs[n].name for n in running.values())}")
    if last and worked:  # the output of the others has pushed it out of sight
        events.detail(f"The output of {failed[-1]} ended with:\n{last.decode(errors='replace')}")
    return failed + (_run(again, 1, progress) if again else [])
