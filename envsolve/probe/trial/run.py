"""The run that this process is a part of: its settings, its guesses, and what it reports."""

import json
import os
import sys
import time
import types
from typing import Any, Callable, Dict, Iterator, List, Optional, Sequence, Set, Tuple

from ..faults import Problem
from ..own_code import OwnCode
from . import journal, rewinding

FOLDER = os.environ.get(journal.VARIABLE, "")
SETTINGS: Dict[str, Any] = {}
OPTIONS: Dict[str, Any] = {}  # the script's own, from its command line and its configuration
_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_noted: Set[Tuple[object, ...]] = set()
_marks: Set[str] = set()
_guessed: Dict[str, Any] = {}
_recent: List[str] = []


def _read_settings() -> None:
    handle = os.open(os.path.join(FOLDER, "settings.json"), os.O_RDONLY)
    SETTINGS.update(json.JSONDecoder().decode(os.read(handle, 1 << 24).decode()))
    os.close(handle)


_read_settings()
OWN = OwnCode(SETTINGS["repo"], SETTINGS["scripts"])
ON_CPU: bool = SETTINGS["device"] == "cpu"


def note(event: str, **fields: Any) -> None:
    """Write an event, unless this process has done so."""
    key = (event, *fields.values())
    if key not in _noted:
        _noted.add(key)
        journal.write(FOLDER, event, **fields)


def has_noted(event: str, value: str) -> bool:
    return (event, value) in _noted


def stand_in(kind: str, text: str) -> None:
    """`kind` says what it may be to blame for: see `verdicts`. With no text it is not shown."""
    note("stand-in", kind=kind, text=text)


def mark(name: str, on: bool = True) -> None:
    if on != (name in _marks):
        (_marks.add if on else _marks.discard)(name)
        journal.write(FOLDER, "mark", name=name, on=on)


def is_marked(name: str) -> bool:
    return name in _marks


def settle() -> None:
    """From here on runs may differ, so this is where the next one will begin."""
    if rewinding.is_due() and own_frame():
        rewinding.serve(FOLDER)
        _read_settings()


def before_threads(call: Callable[..., Any], *args: Any, **named: Any) -> Any:
    """In place of what starts a framework's own threads, after which there can be no fork."""
    if rewinding.is_due():
        settle()
        rewinding.forgo()
    return call(*args, **named)


def guess(name: str, options: Sequence[Any]) -> Any:
    """The first option, unless an earlier run has shown that another must be tried."""
    settle()
    if name not in _guessed:
        _guessed[name] = SETTINGS["guesses"].get(name, options[0])
        mark("same data", False)
    if name not in _recent[-4:]:
        _recent[:] = [*_recent[-4:], name]
        journal.write(FOLDER, "guess", name=name, options=list(options), chosen=_guessed[name])
    return _guessed[name]


def stop(kind: str, problem: Optional[Problem] = None, **more: Any) -> None:
    """End the run. The conductor ends the processes, so that no handler of the script's runs."""
    for stream in filter(None, (sys.__stdout__, sys.__stderr__)):
        if not stream.closed:
            stream.flush()
    journal.write(FOLDER, "stop", kind=kind, problem=problem._asdict() if problem else {}, **more)
    while True:
        time.sleep(1)


def callers() -> Iterator[types.FrameType]:
    """The frames that led here, the innermost first, without the probe's."""
    frame: Optional[types.FrameType] = sys._getframe(1)
    while frame:
        if not is_ours(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def is_ours(file: str) -> bool:
    return file.startswith(_OURS) or "_envsolve_" in file


def is_own(frame: types.FrameType) -> bool:
    return OWN.holds(frame.f_code.co_filename)


def own_frame() -> Optional[types.FrameType]:
    """The repo's frame that led here, unless that only imports a library."""
    for frame in callers():
        if is_own(frame):
            return frame
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            break
    return None


def site(frame: types.FrameType) -> str:
    return f"{os.path.relpath(frame.f_code.co_filename, OWN.repo)}:{frame.f_lineno}"
