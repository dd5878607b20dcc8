"""The process that runs a build's command, and sees what it reads and writes.

It notes the reads for `inputs`, and has the `journal` save each file before the build changes it.
"""

import contextlib
import errno
import json
import os
import select
import signal
import sys
import time
from pathlib import Path
from typing import Any, Dict, Iterator, Set, Tuple

from . import syscalls
from .confinement.kernel import exit_code
from .files import stamp_of
from .journal import Journal
from .products import MAX_ENTRIES

_TICK = 0.02  # seconds
_UNWATCHED = ("/.git/", "/.envsolve-originals/")


class Tracer:
    """`places` maps folders to `sources`, `prefix`, `outside` or `ignored`. The longest counts."""

    def __init__(self, settings: Dict[str, Any]) -> None:
        self._places = sorted(settings["places"].items(), key=lambda place: -len(place[0]))
        self._journal = Journal(Path(settings["root"]), settings["build"])
        self.notes: Dict[Tuple[str, str], object] = {}
        self._written: Set[str] = set()
        self._settled: Set[str] = set()  # each compile opens the same thousands of headers
        self._open: Dict[str, Tuple[int, int]] = {}  # the thread that wrote each, and at which call
        self._calls: Dict[int, int] = {}  # how many each living thread has made

    def _place(self, path: str) -> str:
        path += "/"
        for folder, kind in self._places:
            if path.startswith(folder):
                unwatched = any(name in path[len(folder) - 1 :] for name in _UNWATCHED)
                return "ignored" if unwatched else str(kind)
        return "ignored" if "/." in path else "outside"  # tools keep their caches in hidden folders

    def see(self, call: syscalls.Call) -> None:
        self._calls[call.thread] = self._calls.get(call.thread, 0) + 1
        for use, path in call.uses:
            if use in ("read", "ask"):
                if path not in self._settled:
                    self._reads(call.thread, use, path)
            elif use == "move" and os.path.isdir(path) and not os.path.islink(path):
                for name in _names_in(path):
                    self._writes(call.thread, "replace", os.path.join(path, name))
                    self._writes(call.thread, "replace", os.path.join(call.uses[1][1], name))
                self._writes(call.thread, "mkdir", call.uses[1][1])
            else:
                self._writes(call.thread, use, path)

    def _reads(self, thread: int, use: str, path: str) -> None:
        path = _located(path) if "/.." in path else os.path.normpath(path)
        place = self._place(path)
        if place in ("ignored", "prefix") or self.notes.get(("ask", path)) is False:
            self._settled.add(path)
            return
        if (use, path) in self.notes or path in self._written:
            return
        if (place == "outside" and use == "ask") or _is_git(thread):
            return
        if use == "read" and os.path.isfile(path):
            self.notes["read", path] = stamp_of(os.path.realpath(path))
        elif place == "sources" and not os.path.isdir(path):
            self.notes.setdefault(("ask", path), os.path.exists(path))
        elif place == "sources" and use == "read" and ("list", path) not in self.notes:
            with contextlib.suppress(OSError):
                names = os.listdir(path)
                self.notes["list", path] = names if len(names) <= MAX_ENTRIES else None

    def _writes(self, thread: int, use: str, path: str) -> None:
        path = os.path.realpath(path) if use == "write" else _located(path)
        place = self._place(path)
        if place == "ignored" or "/__pycache__" in path:
            return
        if use == "mkdir":
            if place == "sources" and not os.path.lexists(path):
                self._journal.before_mkdir(Path(path))
        elif place != "sources":
            self.notes[place, path] = None
        elif os.path.islink(path) or os.path.isfile(path) or not os.path.exists(path):
            # What git checks out for a build is the user's from then on, as a submodule is.
            self._journal.before_write(Path(path), known=not _is_git(thread))
            self._written.add(path)
            self._open[path] = thread, self._calls[thread]

    def seal(self, *, ended: bool = False) -> None:
        """Record how the build left each file that it has closed. Later changes are not its own."""
        if not self._open:
            return
        # In this order, so that a file which is opened meanwhile is seen to be held.
        past = [
            p for p, (t, call) in self._open.items() if self._calls.get(t) != call or _is_asleep(t)
        ]
        held: Set[str] = set()
        for thread in list(self._calls):
            try:
                numbers = os.listdir(f"/proc/{thread}/fd")
            except OSError:
                del self._calls[thread]
                continue
            for number in numbers:
                with contextlib.suppress(OSError):
                    held.add(os.readlink(f"/proc/{thread}/fd/{number}"))
        for path in list(self._open) if ended else set(past) - held:
            self._journal.seal(Path(path))
            del self._open[path]


def _located(path: str) -> str:
    """With the links of its folders followed, but not its own."""
    folder, name = os.path.split(path.rstrip("/"))
    return os.path.normpath(os.path.join(os.path.realpath(folder), name))


def _names_in(folder: str) -> Iterator[str]:
    for place, _, names in os.walk(folder):
        for name in names:
            yield os.path.relpath(os.path.join(place, name), folder)


def _is_asleep(thread: int) -> bool:
    """A thread whose call has been answered runs until it waits for something else."""
    try:
        return Path(f"/proc/{thread}/stat").read_bytes().rpartition(b") ")[2][:1] == b"S"
    except OSError:
        return True


def _is_git(thread: int) -> bool:
    """To tell a version, git looks at every file."""
    try:
        return os.path.basename(os.readlink(f"/proc/{thread}/exe")) == "git"
    except OSError:
        return False


def _serve(tracer: Tracer, child: int, listener: int) -> int:
    """Returns the child's status."""
    waiting, next_tick = select.poll(), 0.0
    waiting.register(listener, select.POLLIN)
    while True:
        events = waiting.poll(1000 * _TICK)
        ready = bool(events and events[0][1] & select.POLLIN)
        if not ready or time.monotonic() > next_tick:
            next_tick = time.monotonic() + _TICK
            tracer.seal()
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return status
        call = syscalls.receive(listener) if ready else None
        if call:
            error = 0
            try:
                tracer.see(call)
            except OSError as failure:  # a file that cannot be saved is not changed
                error = failure.errno or errno.EIO
            syscalls.answer(listener, call, error)


def _serve_the_rest(listener: int) -> None:
    """A daemon that the build started, as sccache's, could open no file once nobody answers."""
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    if any(events & select.POLLHUP for _, events in waiting.poll(0)) or os.fork():
        return
    os.setsid()
    os.chdir("/")
    os.closerange(0, 3)
    while not waiting.poll()[0][1] & select.POLLHUP:
        call = syscalls.receive(listener)
        if call:
            syscalls.answer(listener, call)
    os._exit(0)


def main(given: str, *words: str) -> None:
    settings, command = json.loads(given), list(words)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    tracer = Tracer(settings)
    child, listener = syscalls.start(command, asks=settings["asks"])
    status = _serve(tracer, child, listener)
    tracer.seal(ended=True)
    lines = (json.dumps([*key, value]) + "\n" for key, value in tracer.notes.items())
    with open(settings["notes"], "ab") as file:
        file.write("".join(lines).encode())
    _serve_the_rest(listener)
    sys.exit(exit_code(status))
