"""Counting a script's iterations, and ending it when it has shown enough."""

import math
import os
import re
import time
from typing import Any, Callable, Dict, List, Optional, Set, Tuple

from ..faults import Problem
from ..own_code import text_of
from . import journal, run

GRACE = 6.0  # seconds after the second iteration, in which the script may validate and save
_MOST_TURNS = 6  # for which an optimizer may wait, as a GAN's generator does for its critic
_SAVES = re.compile(r"(?m)^[^#\n]*\btorch\.save\(")
Place = Tuple[Tuple[str, int], ...]  # the repo's lines that led to a call, the innermost first


class Progress:
    """An iteration runs from one step of the first optimizer, or backward pass, to its next."""

    def __init__(self) -> None:
        self.is_whole = False  # whether two iterations are
        self.passes = 0  # backward
        self.listeners: List[Callable[[str, Any], None]] = []
        self.steps: Dict[object, int] = {}  # of each optimizer
        self.has_optimizer = False
        self._first_step: Optional[Place] = None
        self._first_pass: Optional[Place] = None
        self._turns = self._first_passes = 0
        self._began = self._whole_at = self._deadline = 0.0
        self._saves: Set[str] = set()

    @property
    def turns(self) -> int:
        return self._turns if self.has_optimizer else self._first_passes

    @property
    def all_stepped(self) -> bool:
        return all(self.steps.values()) or self.turns >= _MOST_TURNS

    def begin_model(self) -> None:
        run.mark("model called")
        self._began = self._began or time.monotonic()

    def expect_steps(self) -> None:
        self.has_optimizer = True
        run.mark("optimizer")

    def add_optimizer(self, key: object) -> None:
        self.expect_steps()
        self.steps.setdefault(key, 0)
        run.mark("optimizer waits", not self.all_stepped)

    def begin_iteration(self) -> None:
        """The script asks for a batch, or is at its first backward pass again."""
        if self.turns >= 2:
            self._finish_iterations()
        now = time.monotonic()
        only_trains = self.turns >= 4 and self.all_stepped and now > self._whole_at + GRACE / 3
        is_over = self.is_whole and (now > self._deadline or only_trains)
        if is_over or (self.is_whole and run.SETTINGS["record"]):
            run.stop("done")

    def _finish_iterations(self) -> None:
        if not self.is_whole:
            self.tell("whole", None)
            self.is_whole, now = True, time.monotonic()
            self._whole_at = now
            self._deadline = now + max(GRACE, min(now - self._began, 5 * GRACE))
            run.note("reached", stage="step")

    def begin_pass(self, place: Place) -> None:
        if self._first_pass is None:
            self._first_pass = place
        run.note("reached", stage="forward")
        if run.SETTINGS["resume"] and not run.is_marked("reloaded"):
            run.stop("done")
        if place == self._first_pass:
            self.begin_iteration()
            if self.is_whole and self._saves and self.all_stepped:
                run.stop("done")

    def end_pass(self, place: Place) -> None:
        self.passes += 1
        self._first_passes += place == self._first_pass
        if not self.has_optimizer and place == self._first_pass:
            journal.write(run.FOLDER, "step")

    def count_pass(self, place: Place) -> None:
        self.begin_pass(place)
        self.end_pass(place)

    def count_step(self, key: object, place: Place) -> None:
        self.steps[key] = self.steps.get(key, 0) + 1
        if self._first_step is None:
            self._first_step = place
        run.note("reached", stage="forward")
        if place == self._first_step:
            self._turns += 1
            if self._turns <= 2:
                journal.write(run.FOLDER, "step")
            else:
                self.begin_iteration()
        run.mark("optimizer waits", not self.all_stepped)
        if run.SETTINGS["resume"] and self.all_stepped:
            run.stop("done")

    def saved(self, path: str, content: Any) -> None:
        frame = run.own_frame()
        if self.turns:
            self._saves.add(run.site(frame) if frame else "")
            files = {*run.OWN.loaded(), *(f.f_code.co_filename for f in [frame] if f)}
            sites = sum(len(_SAVES.findall(text_of(file))) for file in files)
            parts = content.values() if isinstance(content, dict) else ()
            resumes = any(isinstance(part, dict) and "param_groups" in part for part in parts)
            is_whole = resumes or (sites == 1 and len(self._saves) == 1)
            run.note("saved", path=os.path.abspath(path), is_whole=is_whole)

    def tell(self, event: str, value: Any) -> None:
        for listener in self.listeners:
            listener(event, value)


def here() -> Place:
    return tuple((f.f_code.co_filename, f.f_lineno) for f in run.callers() if run.is_own(f))


def check_loss(place: Place, value: Any) -> None:
    if not math.isfinite(value):
        stop_as_not_finite(place, f"the loss is {float(value)}")


def stop_as_not_finite(place: Place, detail: str) -> None:
    file, line = place[0] if place else ("", 0)
    run.note("reached", stage="forward")
    lines = [line for _, line in reversed(place)]
    run.stop("not-finite", Problem("not-finite", detail, file=file, line=line), lines=lines)


PROGRESS = Progress()
