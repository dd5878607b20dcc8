"""How long work tells what it is doing. Nothing is printed unless a listener prints it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from envsolve.model.values import Value

# step: a piece of work begins. retry: so does a further attempt. end: it ends, and no other begins.
# quiet: a step that is named only if it takes long. note: something was done.
# detail: for the log, such as a program's output.
Kind = Literal["step", "quiet", "retry", "end", "note", "warning", "detail"]
_STARTS = {"step": "==> ", "retry": "==> Trying again: ", "warning": "warning: "}


class Event(Value, frozen=True):
    kind: Kind
    text: str

    def __str__(self) -> str:
        return _STARTS.get(self.kind, "") + self.text


Listener = Callable[[Event], None]
_listeners: list[Listener] = []


@contextmanager
def heard_by(listener: Listener) -> Iterator[None]:
    """Give `listener` the events of every thread, for the length of the block."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def logged_to(log: Path) -> Iterator[None]:
    """Write the events of the block to a new file, each as it comes."""
    log.parent.mkdir(exist_ok=True)
    with log.open("xb", buffering=0) as file:

        def write(event: Event) -> None:
            file.write(f"{event}\n".encode(errors="replace"))

        with heard_by(write):
            yield


def send(kind: Kind, text: str) -> None:
    for listener in tuple(_listeners):
        listener(Event(kind, text))


def step(title: str) -> None:
    send("step", title)


def quiet_step(title: str) -> None:
    send("quiet", title)


def end_step() -> None:
    send("end", "")


def note(text: str) -> None:
    send("note", text)


def warn(text: str) -> None:
    send("warning", text)


def detail(text: str) -> None:
    send("detail", text)
