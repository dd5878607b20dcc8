"""Following a script through its iterations, and ending it when it has shown enough."""

import atexit
import functools
import os
import re
import sys
import time
from typing import Any, Callable, Dict, List, Optional, Set, Tuple

from ..confinement.patching import replace
from ..faults import Problem
from ..own_code import text_of
from . import journal, options, run

GRACE = 6.0  # seconds after the second iteration, in which the script may validate and save
_MOST_TURNS = 6  # for which an optimizer may wait, as a GAN's generator does for its critic
_SAVES = re.compile(r"(?m)^[^#\n]*\btorch\.save\(")
Function = Callable[..., Any]


class Progress:
    """An iteration runs from one step of the first optimizer, or backward pass, to its next."""

    def __init__(self) -> None:
        self.is_whole = False  # whether two iterations are
        self.passes = 0  # backward
        self.listeners: List[Callable[[str, Any], None]] = []
        self._steps: Dict[int, int] = {}  # of each optimizer
        self._first_step: Optional[Tuple[Any, ...]] = None
        self._first_pass: Optional[Tuple[Any, ...]] = None
        self._turns = self._first_passes = self._depth = 0
        self._began = self._whole_at = self._deadline = 0.0
        self._saves: Set[str] = set()

    @property
    def turns(self) -> int:
        return self._turns if self._steps else self._first_passes

    @property
    def all_stepped(self) -> bool:
        return all(self._steps.values()) or self.turns >= _MOST_TURNS

    def watch(self, torch: Any) -> None:
        module, own_call = torch.nn.Module, torch.nn.Module.__call__

        def call(layer: Any, *args: Any, **named: Any) -> Any:
            if next(layer.parameters(), None) is None or not run.own_frame():
                return own_call(layer, *args, **named)
            module.__call__ = own_call
            run.settle()
            run.mark("model called")
            torch.backends.cudnn.benchmark = False  # it may search for minutes
            self._began = time.monotonic()
            result = own_call(layer, *args, **named)
            run.note("reached", stage="forward")
            return result

        module.__call__ = call
        replace(torch.autograd, "backward", self._backward)
        replace(torch.optim.Optimizer, "__init__", self._optimizer)
        scaler = getattr(torch, "GradScaler", None) or getattr(torch.cuda, "amp", None)
        scaler = getattr(scaler, "GradScaler", scaler)
        if scaler:  # it leaves out the first steps, in which its scale is too large
            replace(scaler, "step", self._scaled_step)
        atexit.register(self._synchronize)

    def begin_iteration(self) -> None:
        """The script asks for a batch, or is at its first backward pass again."""
        if self.turns >= 2:
            self.finish_iterations()
        now = time.monotonic()
        only_trains = self.turns >= 4 and self.all_stepped and now > self._whole_at + GRACE / 3
        is_over = self.is_whole and (now > self._deadline or only_trains)
        if is_over or (self.is_whole and run.SETTINGS["record"]):
            run.stop("done")

    def finish_iterations(self) -> None:
        if not self.is_whole:
            self._synchronize()
            self.is_whole, now = True, time.monotonic()
            self._whole_at = now
            self._deadline = now + max(GRACE, min(now - self._began, 5 * GRACE))
            self.tell("whole", None)
            run.note("reached", stage="step")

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

    def _synchronize(self) -> None:
        """A kernel's fault shows only when the GPU is waited for."""
        cuda = sys.modules["torch"].cuda
        if not run.ON_CPU and cuda.is_initialized():
            cuda.synchronize()

    def _backward(self, call: Function, tensors: Any, *args: Any, **named: Any) -> Any:
        if self._depth > 0:
            return call(tensors, *args, **named)
        place = _place()
        self._first_pass = self._first_pass or place
        run.note("reached", stage="forward")
        if run.SETTINGS["resume"] and not run.is_marked("reloaded"):
            run.stop("done")
        if place == self._first_pass:
            self.begin_iteration()
            if self.is_whole and self._saves and self.all_stepped:
                run.stop("done")
        losses = tensors if isinstance(tensors, (list, tuple)) else [tensors]
        for loss in losses:
            _check_finite(loss)
        self.tell("loss", losses)
        self._depth += 1
        try:
            result = call(tensors, *args, **named)
        finally:
            self._depth -= 1
        self.passes += 1
        self._first_passes += place == self._first_pass
        if not self._steps and place == self._first_pass:
            journal.write(run.FOLDER, "step")
        return result

    def _optimizer(self, call: Function, optimizer: Any, *args: Any, **named: Any) -> None:
        run.settle()
        options.shrink_globals()
        call(optimizer, *args, **named)
        self._steps.setdefault(id(optimizer), 0)
        self.tell("optimizer", optimizer)
        run.mark("optimizer")
        run.mark("optimizer waits")
        kind = type(optimizer)
        if not hasattr(kind.step, "envsolve"):
            step = kind.step

            @functools.wraps(step)
            def counted(optimizer: Any, *args: Any, **named: Any) -> Any:
                return self._step(optimizer, functools.partial(step, optimizer, *args, **named))

            vars(counted)["envsolve"] = True
            kind.step = counted

    def _scaled_step(self, call: Function, scaler: Any, optimizer: Any, *a: Any, **k: Any) -> Any:
        return self._step(optimizer, functools.partial(call, scaler, optimizer, *a, **k))

    def _step(self, optimizer: Any, step: Function) -> Any:
        """One optimizer may wrap another."""
        is_inner = run.is_marked("stepping")
        self._steps[id(optimizer)] = self._steps.get(id(optimizer), 0) + 1
        if is_inner:
            return step()
        run.mark("stepping")
        self.tell("stepping", optimizer)
        try:
            result = step()
        finally:
            run.mark("stepping", False)
        if self.passes or _has_gradient(optimizer):  # a warm-up schedule may step at once
            self._count(optimizer)
        return result

    def _count(self, optimizer: Any) -> None:
        self.tell("step", optimizer)
        self._first_step = self._first_step or _place()
        run.note("reached", stage="forward")
        if _place() == self._first_step:
            self._turns += 1
            if self._turns <= 2:
                journal.write(run.FOLDER, "step")
            else:
                self.begin_iteration()
        if not self.is_whole and not all(map(_is_finite, _parameters(optimizer))):
            frame = run.own_frame()
            _stop_as_not_finite("a weight is not finite after the optimizer's step", frame)
        run.mark("optimizer waits", not self.all_stepped)
        if run.SETTINGS["resume"] and self.all_stepped:
            run.stop("done")


def _place() -> Tuple[Any, ...]:
    return tuple((f.f_code.co_filename, f.f_lineno) for f in run.callers() if run.is_own(f))


def _parameters(optimizer: Any) -> List[Any]:
    groups = getattr(optimizer, "param_groups", ())
    return [weight for group in groups for weight in group["params"] if weight.grad is not None]


def _has_gradient(optimizer: Any) -> bool:
    return bool(_parameters(optimizer))


def _is_finite(tensor: Any) -> bool:
    total = tensor.detach().sum()
    return bool(total == total)


def _check_finite(loss: Any) -> None:
    if hasattr(loss, "detach") and not sys.modules["torch"].isfinite(loss.detach()).all():
        value = loss.detach().float().sum().item()
        _stop_as_not_finite(f"the loss is {value}", run.own_frame())


def _stop_as_not_finite(detail: str, frame: Any) -> None:
    file, line = (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)
    lines = [line for _, line in reversed(_place())]
    run.stop("not-finite", Problem("not-finite", detail, file=file, line=line), lines=lines)


PROGRESS = Progress()
