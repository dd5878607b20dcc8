"""Starting the runs of one command, and waiting for each to be over."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path
from typing import Any, Dict, Optional

from .. import faults, jit_locks, lacking
from ..confinement import refuses_writes
from . import journal
from .journal import Record, Stop

_TICK = 0.03
_LAST_WORDS = 45.0  # seconds after two iterations, for a script that no hook hears of again
_STALL = 12.0  # seconds without a word from a script, which is then asked where it is
_EVALUATING = 6.0  # seconds, once its model has run
# glibc then keeps the pages of large tensors, and idle threads sleep.
_THRIFTY = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    "OMP_WAIT_POLICY": "PASSIVE",
}
_LONGEST_BUILD = 3600
_MOST_QUEUED = 3  # times the limit


class Starter:
    def __init__(
        self, folder: str, command: Dict[str, Any], settings: Dict[str, Any], log: Path
    ) -> None:
        self._folder, self._command, self._settings, self.log = folder, command, settings, log
        self._process: Optional[subprocess.Popen[bytes]] = None
        self._last: Optional[Record] = None
        self._runs = 0
        self._guards = False  # whether statements can be left out
        self._memory = os.sysconf("SC_PHYS_PAGES") // 2  # in pages
        self._compiled = self._queued = 0.0  # seconds

    def now(self) -> float:
        """The clock of time limits. It stands while kernels compile, or others have the cores."""
        queued = min(self._queued, _MOST_QUEUED * self._settings["limit"])
        return time.monotonic() - self._compiled - float(queued)

    def run(self, changes: Dict[str, Any], deadline: float) -> Record:
        command, last = self._command, self._last
        settings = {**self._settings, **changes, **{k: command[k] for k in ("role", "is_typed")}}
        scripts = [word for word in command["words"] if word.endswith(".py")]
        settings["scripts"] = [*scripts, *(os.path.join(command["folder"], s) for s in scripts)]
        self._runs += 1
        settings["run"] = self._runs
        guesses = settings["guesses"]
        had_guards = self._guards
        self._guards = self._guards or bool(guesses.get("left")) or guesses.get("items") == "used"
        settings["guards"] = self._guards
        Path(self._folder, "settings.json").write_text(json.dumps(settings))
        with self.log.open("a") as log:
            log.write(f"--- a run with {json.dumps(changes)}\n")
        start, began = self.log.stat().st_size, self.now()
        if last and self._can_rewind(last) and had_guards == self._guards:
            journal.cut(self._folder, last.rewind["length"])
            os.kill(last.rewind["pid"], signal.SIGUSR1)
        else:
            self._launch()
        record = self._last = self._wait(deadline, start)
        record.seconds = self.now() - began
        self._end_run(record)
        return record

    def _can_rewind(self, last: Record) -> bool:
        """The fork's parent waits only if its child has not ended well."""
        is_waiting = bool(last.rewind) and last.stop is not None and last.stop.kind != "ended"
        return is_waiting and self._process is not None and self._process.poll() is None

    def _launch(self) -> None:
        self.end()
        journal.cut(self._folder, 0)
        command = self._command
        for name in (self._settings["device"], command["role"]):
            journal.write(self._folder, "mark", name=name, on=True)
        env = {**os.environ, **dict(command["env"]), journal.VARIABLE: self._folder}
        env.update(PYTHONUNBUFFERED="1", CUDA_LAUNCH_BLOCKING="1")
        env["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # asking for a GPU then leaves forks possible
        env.update(_THRIFTY)
        if command["role"] == "test":
            env["NVIDIA_TF32_OVERRIDE"] = "0"  # their tolerances are for full precision
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", 'exec "$@"', "sh", *command["words"]],
                cwd=command["folder"],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _wait(self, deadline: float, start: int) -> Record:
        assert self._process
        size, began, jit = -1, time.time(), os.environ.get("TORCH_EXTENSIONS_DIR")
        seen: Dict[int, float] = {}  # how long each process had waited for a core
        while True:
            time.sleep(_TICK)
            code = self._process.poll()
            if journal.size(self._folder) != size:
                size, record, heard = journal.size(self._folder), Record(self._folder), self.now()
            for mark in (mark for mark in record.marks if mark.startswith("code ")):
                code = int(mark[5:])
            if record.has_reached("step"):
                deadline = min(deadline, self.now() + _LAST_WORDS)
            if self._command["role"] == "evaluate" and record.has_reached("forward"):
                deadline = min(deadline, self.now() + _EVALUATING)
            if self._compiled < _LONGEST_BUILD and jit_locks.taken_since(began, jit):
                self._compiled += _TICK
            pid = [self._process.pid, *record.processes][-1]
            queued = _proc_number(pid, "schedstat") / 1e9
            self._queued += max(0.0, queued - seen.get(pid, queued))
            seen[pid] = queued
            pages = _proc_number(pid, "statm")
            is_due = self.now() > heard + (1 if pages > self._memory / 2 else _STALL)
            if is_due and record.processes and not record.steps:
                heard = self.now()
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGURG)
            if record.stop:
                return record
            if code is not None:
                record.stop = self._ending(record, code, start)
            elif self.now() > deadline:
                record.stop = Stop("time", {"detail": "the time limit is over"})
            elif pages > self._memory:
                record.stop = Stop("memory", {"detail": "it took half of this machine's memory"})
            if record.stop:
                return record

    def _ending(self, record: Record, code: int, start: int) -> Stop:
        """The stop of a process that has ended with no error that a hook saw."""
        with self.log.open("rb") as file:
            file.seek(max(start, self.log.stat().st_size - 8000))
            log = file.read().decode(errors="replace").replace("\r", "\n")
        lines = [line.strip() for line in log.splitlines() if line.strip()]
        told = [line for line in lines if re.match(r"Fatal Python error|[\w.]+Error: ", line)]
        words = "".join((told or lines)[-1:])[:300]
        if record.exit and record.exit.problem["detail"] and (code or not record.steps):
            return record.exit._replace(kind="error")
        missing = faults.last_words(log)
        if missing and not record.steps:
            return Stop("error", missing._asdict(), is_sure=True)
        if not code:
            if "Traceback (most recent call last)" in log:
                record.marks.add("traceback")
            return Stop("ended", {"detail": f"it ended early, and last said: {words or 'nothing'}"})
        code = 128 - code if code < 0 else code
        if code == 128 + signal.SIGKILL:
            return Stop("memory", {"detail": "it was killed"})
        stop = record.exit or Stop("", {"kind": "error"})
        problem = {**stop.problem, "detail": f"exit code {code}: {words}", "traceback": log}
        wants = stop.wants or self._wanted(record, log)
        return stop._replace(kind="crash" if code > 128 else "exit", problem=problem, wants=wants)

    def _wanted(self, record: Record, log: str) -> str:
        on_cpu = self._settings["device"] == "cpu"
        has_kernels = self._settings["has_kernels"] and "model called" in record.marks
        if on_cpu and (has_kernels or re.search(r"(?i)cuda|gpu", log[-300:])):
            return "a GPU"
        if not self._command["is_typed"] and re.search(r"(?i)usage:|error: argument", log):
            return "its arguments"
        if re.search(r"(?i)(srun|sbatch|conda|module|mpirun): (command )?not found", log):
            return "its launcher"
        if re.search(
            r"(?i)resolve host|network is unreachable|read-only file|permission denied", log
        ):
            return "the network or a file to write"
        return lacking.wanted_in_log(log)

    def _end_run(self, record: Record) -> None:
        """End the fork alone, and wait until its parent has seen that."""
        forks = record.processes[record.rewind["processes"] :] if record.rewind else []
        if not (forks and self._can_rewind(record)):
            self.end()
            return
        with contextlib.suppress(OSError):
            os.killpg(forks[0], signal.SIGKILL)
        journal_file = Path(self._folder, "journal")
        for _ in range(int(10 / _TICK)):
            if b'"code ' in journal_file.read_bytes():
                return
            time.sleep(_TICK)
        self.end()

    def tidy(self, record: Record) -> None:
        """Remove what a run made in the repo's overlay, as the next may refuse to overwrite it."""
        first = record.rewind["made"] if self._can_rewind(record) else 0
        repo = os.path.join(self._settings["repo"], "")
        kept = tuple(os.path.join(folder, "") for folder in self._settings["kept"])
        for path in () if refuses_writes() else record.made[first:]:
            if path.startswith(repo) and not path.startswith(kept):
                shutil.rmtree(path, ignore_errors=True)
                with contextlib.suppress(OSError):
                    os.remove(path)

    def end(self) -> None:
        if self._process:
            groups = [self._process.pid, *(self._last.processes if self._last else ())]
            for pid in [*groups, *([self._last.rewind.get("pid")] if self._last else ())]:
                for kill in (os.killpg, os.kill) if pid else ():
                    with contextlib.suppress(OSError):
                        kill(pid, signal.SIGKILL)
            self._process.wait()
            self._process = None


def _proc_number(pid: int, name: str) -> int:
    """The second in that file: the pages in memory, or the nanoseconds in the queue for a core."""
    with contextlib.suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/{name}").read_text().split()[1])
    return 0
