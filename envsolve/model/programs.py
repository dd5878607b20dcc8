"""Running other programs, and stopping them along with envsolve."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple, NoReturn

from envsolve.model import events
from envsolve.model.errors import Terminated

Command = Iterable[object]
Output = IO[bytes] | None  # None stands for the log
NOT_FOUND = 127  # as a shell exits
_running: set["subprocess.Popen[bytes]"] = set()
_stopping = threading.Event()


class Finished(NamedTuple):
    code: int
    stdout: str
    stderr: str


@contextlib.contextmanager
def started(command: Command, **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Start a program with Popen's options, and wait for it. An error in the block stops it."""
    if _stopping.is_set():
        raise Terminated
    options.setdefault("stdin", subprocess.DEVNULL)
    with subprocess.Popen([str(word) for word in command], **options) as process:
        _running.add(process)
        try:
            yield process
            process.wait()
        except BaseException:
            if process.poll() is None:
                _stop(process.pid)
            process.wait()
            raise
        finally:
            _running.discard(process)
    if _stopping.is_set():
        raise Terminated


def run(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    output: Output = None,
) -> int:
    """Run a program, and return its exit code. Raises OSError if it cannot be started."""
    target = output or subprocess.PIPE
    with started(command, cwd=cwd, env=env, stdout=target, stderr=subprocess.STDOUT) as process:
        for line in process.stdout or ():
            events.detail(line.decode(errors="replace").rstrip("\r\n"))
    return process.returncode


def capture(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> Finished:
    """Run a program for its output. One that is absent or out of time gives NOT_FOUND."""
    words, pipe = list(command), subprocess.PIPE
    try:
        with started(words, cwd=cwd, env=env, stdout=pipe, stderr=pipe) as process:
            out, err = process.communicate(timeout=timeout)
    except OSError as error:
        return Finished(NOT_FOUND, "", f"{words[0]}: {error.strerror}")
    except subprocess.TimeoutExpired:
        return Finished(NOT_FOUND, "", f"{words[0]} gave no answer in {timeout:g} s")
    return Finished(process.returncode, out.decode(errors="replace"), err.decode(errors="replace"))


@contextlib.contextmanager
def stopped_by_signals() -> Iterator[None]:
    """In the block, Ctrl-C, SIGTERM and SIGHUP stop the programs of every thread."""
    names = ("SIGINT", "SIGTERM", "SIGHUP")
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    before = {n: signal.getsignal(n) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}

    def interrupt(number: int, frame: object) -> NoReturn:
        for each in before:  # a second one would cut the tidying short
            signal.signal(each, signal.SIG_IGN)
        _stopping.set()
        for process in tuple(_running):
            _stop(process.pid)
        raise Terminated

    for number in before:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        _stopping.clear()
        for number, handler in before.items():
            signal.signal(number, handler)


def _stop(pid: int) -> None:
    """End a process and all that it has started."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(pid)], capture_output=True)
        return
    with contextlib.suppress(OSError):
        os.kill(pid, signal.SIGSTOP)  # so that it starts no more
        for child in _children(pid):
            _stop(child)
        os.kill(pid, signal.SIGTERM)
        os.kill(pid, signal.SIGCONT)


def _children(pid: int) -> list[int]:
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{pid}\n".encode() in status.read_bytes():
                found.append(int(status.parent.name))
    return found
