"""Showing events to a person who is waiting, with the time that each long step has taken."""

import contextlib
import sys
import textwrap
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from envsolve.model import events, lazy
from envsolve.model.events import Event
from envsolve.setup.terminal import fitted

_QUIET_SECONDS = 15  # after which a silent step is named again; a long one less often
_NOTICED_SECONDS = 3  # after which a quiet step is named
_LONG_SECONDS = 5  # from which a step's time is shown at its end
_WORKING = lazy.compile(r"(?i)\s*(compil|download|build|collect|clon|extract|link|start)ing\b")
_COMPILING = lazy.compile(r"(\[\d+/\d+\] )?.* -c (?:'([^']+)'|(\S+\.(?:cu|cpp|cc|c)))\s")


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def about(seconds: float) -> str:
    return f"about {max(round(seconds / 60), 1)} min"


class Progress:
    """Prints events on stderr. The details of the log are shown only if `verbose`."""

    def __init__(self, *, verbose: bool = False) -> None:
        self._verbose, self._lock = verbose, threading.RLock()
        self._step, self._latest = "", ""  # the step under way, and what it last worked on
        self._unnamed = False  # the step is a quiet one, and has not been shown
        self._began = self._shown_at = time.monotonic()

    @contextlib.contextmanager
    def shown(self) -> Iterator[None]:
        ended = threading.Event()
        threading.Thread(target=self._remind, args=(ended,), daemon=True).start()
        try:
            with events.heard_by(self):
                yield
        finally:
            ended.set()
            self._end_step()

    def __call__(self, event: Event) -> None:
        with self._lock:
            if event.kind in ("step", "quiet", "retry", "end"):
                self._end_step()
                self._step, self._latest, self._began = event.text, "", time.monotonic()
                self._unnamed = event.kind == "quiet"
            if event.kind in ("quiet", "end"):
                return
            if event.kind != "detail" or event.text.startswith("warning: "):
                self._print(fitted(str(event), sys.stderr))
            elif self._verbose:
                self._print(event.text)
            else:
                self._latest = _work_in(event.text) or self._latest

    def _end_step(self) -> None:
        seconds = time.monotonic() - self._began
        if self._step and not self._unnamed and seconds >= _LONG_SECONDS:
            self._print(f"    took {duration(seconds)}")
        self._step = ""

    def _remind(self, ended: threading.Event) -> None:
        while not ended.wait(1):
            with self._lock:
                self._name_step(time.monotonic())

    def _name_step(self, now: float) -> None:
        """Say what is under way, if the user has waited long for a word."""
        if not self._step:
            return
        if self._unnamed:
            if now - self._began >= _NOTICED_SECONDS:
                self._unnamed = False
                self._print(fitted(str(Event("step", self._step)), sys.stderr))
        elif now - self._shown_at >= max(_QUIET_SECONDS, min((now - self._began) / 4, 120)):
            line = f"    {self._step}: {duration(now - self._began)} so far"
            if self._latest:
                line += f" ({self._latest})"
            self._print(fitted(line, sys.stderr))

    def _print(self, text: str) -> None:
        self._shown_at = time.monotonic()
        with contextlib.suppress(OSError):  # the terminal has gone, and setup is tidying up
            print(text, file=sys.stderr, flush=True)


def _work_in(line: str) -> str:
    """Return what a line of the log says is being worked on. Most lines say nothing of that."""
    found = _COMPILING.match(line.lstrip()[:20_000]) if " -c " in line else None
    if found:
        return (found[1] or "") + Path(found[2] or found[3]).name
    words = line[:300] if _WORKING.match(line) else ""
    return textwrap.shorten(words, 70, placeholder=" ...", break_on_hyphens=False)
