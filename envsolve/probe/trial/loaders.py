"""torch's DataLoader: a small batch, no workers, and short epochs once two iterations are done."""

import copy
import dis
import inspect
import time
from typing import Any, Callable, Dict, List, Tuple

from ..confinement.patching import replace
from . import options, run, stops
from .data import items, paths, unknown
from .progress import PROGRESS

_PATIENCE = 2.0  # seconds for a loop that does not train
_FOR = dis.opmap["FOR_ITER"]
_first: Dict[str, Tuple[int, Any]] = {}  # by the line that took it, with the passes before that


def shrink(module: Any) -> None:
    replace(module.DataLoader, "__init__", _make)
    for name, kind in list(vars(module).items()):  # which of them has it differs between releases
        if name.endswith("DataLoaderIter") and "__next__" in vars(kind):
            replace(kind, "__next__", _next)
            if hasattr(kind, "next"):
                kind.next = kind.__next__


def _make(call: Callable[..., Any], *args: Any, **named: Any) -> None:
    options.shrink_globals()
    bound = inspect.signature(call).bind(*args, **named)
    given: Dict[str, Any] = bound.arguments
    # It may be a multiple, which the script counts on, of an option that has been made small.
    may_be_derived = run.is_marked("small option") and (given.get("batch_size") or 0) > 2
    is_derived = may_be_derived and run.guess("derived batch", [False, True])
    if given.get("batch_size") and not is_derived:
        given["batch_size"] = options.batch(given["batch_size"])
    sampler = given.get("batch_sampler")
    if type(sampler).__module__.startswith("torch.") and hasattr(sampler, "batch_size"):
        sampler.batch_size = options.batch(sampler.batch_size)  # type: ignore[union-attr]
    if given.get("num_workers"):
        given["num_workers"] = min(given["num_workers"], run.guess("workers", [0, 2]))
        if not given["num_workers"]:
            run.stand_in("workers", "no loader workers")
            for name in ("prefetch_factor", "persistent_workers", "timeout"):
                given.pop(name, None)
            given.pop("multiprocessing_context", None)
    if run.ON_CPU:
        given.pop("pin_memory", None)
    call(*bound.args, **bound.kwargs)


def _next(call: Callable[..., Any], batches: Any) -> Any:
    seen = vars(batches).setdefault("envsolve", {"count": 0})
    if not seen["count"]:
        seen.update(began=time.monotonic(), passes=PROGRESS.passes)
    trains = PROGRESS.passes > seen["passes"]
    if trains or PROGRESS.is_whole:
        PROGRESS.begin_iteration()
    if _is_enough(seen, trains) and _is_in_for() and run.guess("short", [True, False]):
        run.stand_in("short", "short epochs")
        raise StopIteration
    run.mark("same data", False)
    PROGRESS.tell("fetching", None)
    batch = _fetch(call, batches, seen["count"])
    seen["count"] += 1
    run.note("reached", stage="data")
    PROGRESS.tell("batch", batch)
    return _repeated(batch) if run.is_marked("invented") else batch


def _fetch(call: Callable[..., Any], batches: Any, count: int) -> Any:
    if items.way() != "used":
        try:
            return _small(call(batches))
        except Exception as error:
            if not run.is_marked("unknown") or type(error) is StopIteration or stops.is_sure(error):
                raise
    if count >= paths.count():
        raise StopIteration
    return unknown.Unknown()


def _small(batch: Any) -> Any:
    """A CPU gets every second or fourth pixel of large pictures, and so of their masks."""
    sides = [side for each in _pictures(batch) for side in each.shape[-2:]]
    steps = [
        n for n in (4, 2) if max([0, *sides]) > 200 * n and not any(s % (16 * n) for s in sides)
    ]
    if not (run.ON_CPU and steps and run.guess("crop", [64, 0])):
        return batch
    run.stand_in("crop", "small pictures")
    for each in _pictures(batch):
        each.data = each[..., :: steps[0], :: steps[0]].contiguous()
    return batch


def _pictures(batch: Any) -> List[Any]:
    if isinstance(batch, (dict, list, tuple)):
        parts = batch.values() if isinstance(batch, dict) else batch
        return list({id(each): each for part in parts for each in _pictures(part)}.values())
    is_tensor = hasattr(type(batch), "requires_grad")
    return [batch] if is_tensor and batch.dim() > 2 and min(batch.shape[-2:]) >= 128 else []


def _is_enough(seen: Dict[str, Any], trains: bool) -> bool:
    if trains:
        return PROGRESS.is_whole and PROGRESS.all_stepped
    is_slow = run.SETTINGS["record"] or time.monotonic() - seen["began"] > _PATIENCE
    return bool(seen["count"] >= 2 and (PROGRESS.is_whole or (is_slow and seen["count"] >= 4)))


def _is_in_for() -> bool:
    """A script that calls `next` itself may count on the loader's length."""
    frame = run.own_frame()
    if not frame:
        return False
    code, at = frame.f_code.co_code, frame.f_lasti
    while code[at] == dis.EXTENDED_ARG:
        at += 2
    return code[at] == _FOR


def _repeated(batch: Any) -> Any:
    """If a batch that passed the first iteration fails the second, the data is not to blame."""
    frame, repeats = run.own_frame(), run.SETTINGS["guesses"].get("repeat")
    site = run.site(frame) if frame else ""
    if site not in _first:
        _first[site] = PROGRESS.passes, copy.deepcopy(batch) if repeats else None
    passes, first = _first[site]
    if PROGRESS.passes > passes and not PROGRESS.is_whole and run.guess("repeat", [False, True]):
        run.mark("same data")
        return copy.deepcopy(first)
    return batch
