"""Schedulers. In torch 1.0, 1.2 and 1.3 a rate came from the epoch alone, in closed form.
In 1.1 and from 1.4 it comes from the rate before."""

from bisect import bisect_right
from collections import Counter
from typing import Any, Callable

Function = Callable[..., Any]
_CLOSED = "_envsolve_closed_form"


def starting(new: Function, closed: bool, resumes_at: int = 0, lags: bool = False) -> Function:
    """For __init__. A resumed schedule starts at `last_epoch + resumes_at`, as against the next
    release's. With `lags`, the first step() gives the first epoch's rate."""

    def init(self: Any, optimizer: Any, last_epoch: int = -1, *args: Any, **kwargs: Any) -> None:
        is_closed = vars(self).setdefault(_CLOSED, closed)  # the oldest entry comes first
        if is_closed and isinstance(getattr(self, "milestones", None), Counter):
            self.milestones = sorted(self.milestones.elements())
        new(self, optimizer, last_epoch + resumes_at if last_epoch >= 0 else -1, *args, **kwargs)
        if lags:
            self.last_epoch = last_epoch

    return init


def closed_form(new: Function) -> Function:
    def get_lr(self: Any) -> Any:
        if not vars(self).get(_CLOSED):
            return new(self)
        if "MultiStepLR" in new.__qualname__:
            passed = bisect_right(self.milestones, self.last_epoch)
            return [rate * self.gamma**passed for rate in self.base_lrs]
        return self._get_closed_form_lr()

    return get_lr


def numbered_step(new: Function) -> Function:
    """step(epoch) asked get_lr, which a subclass may have changed."""

    def step(self: Any, epoch: Any = None) -> None:
        if epoch is not None:
            self.last_epoch = epoch - 1
        new(self)

    return step


def resuming(new: Function, **state: Any) -> Function:
    """For get_lr, in which a resumed schedule now starts in a way of its own."""

    def get_lr(self: Any) -> Any:
        old = {"_is_initial": self.last_epoch == 0, **state}
        own = {name: getattr(self, name, None) for name in old}
        vars(self).update(old)
        try:
            return new(self)
        finally:
            vars(self).update(own)

    return get_lr
