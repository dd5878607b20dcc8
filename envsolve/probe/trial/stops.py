"""Noticing the error that ends a script, and telling what it can be blamed on."""

import _sitebuiltins
import atexit
import os
import re
import signal
import sys
import threading
import traceback
from typing import Any, Callable, Dict, List, Sequence

from .. import faults, lacking
from ..arguments import STAND_IN
from ..blame import BROKEN_LIBRARY, is_bound
from ..confinement.patching import replace
from ..faults import Problem
from ..files import message_of
from ..own_code import text_of
from . import journal, run, sites

_OF_THE_CODE = re.compile(
    r"modified by an inplace operation|through the graph a second time|illegal instruction"
    r"|is a view and is being modified inplace"
)
_OF_THE_DEVICE = re.compile(
    r"(?i)cuda|gpu|\bcpu\b|device|nccl|triton|nvml|\bhalf\b|float16|pinned|flash.?att|xformers"
)
_OF_PROCESSES = re.compile(r"(?i)world.?size|rank\b|gpus|device.?(count|ordinal|ids)|slurm|sbatch")
_OF_MEMORY = re.compile(r"(?i)out of memory|allocate memory|MemoryError|shared memory|bus error")
_OF_A_FILE = re.compile(r"(?i)no such file|not (be )?found|(not|n't) exist|cannot find|download")
_OF_A_LIBRARY = re.compile(r"(?i)\blibrary\b|\.so\b")
_OF_SERVICES = re.compile(r"(?i)api.?(key|token)|log ?in\b|offline|connect|name resolution")
_OF_SHAPES = re.compile(r"(?i)\b(sizes?|shapes?|channels|dimensions?|dtype|unpack|index)\b")
_OF_TYPES = re.compile(r"(?i)dtype|scalar type|should be the same")


def watch() -> None:
    before = sys.excepthook

    def on_error(kind: Any, error: BaseException, trace: Any) -> None:
        before(kind, error, trace)
        _stop_at(error)

    sys.excepthook = on_error
    atexit.register(_at_exit)  # the script may have a hook of its own
    replace(sys, "exit", _exit)
    replace(_sitebuiltins.Quitter, "__call__", lambda call, _, code=None: sys.exit(code))
    replace(threading, "excepthook", _thread_error)
    for name in ("format_exc", "print_exc"):
        replace(traceback, name, _shown)
    if hasattr(signal, "SIGURG"):
        signal.signal(signal.SIGURG, _stalled)


class StalledError(Exception):
    pass


def _stalled(number: int, frame: object) -> None:
    """It takes long, or much memory. That is no wonder in training, or with real data."""
    own = _positions()
    is_aside = any(kind == "aside" for _, kind in sites.to_leave(own))
    if own and (is_aside or (run.is_marked("invented") and not run.is_marked("model called"))):
        raise StalledError("it makes no headway")


def _positions() -> List[sites.Position]:
    return [(frame, frame.f_lineno) for frame in run.callers() if run.is_own(frame)][::-1]


def _shown(call: Callable[..., Any], *args: Any, **named: Any) -> Any:
    """A script may catch every error, print it and end."""
    handled = sys.exc_info()[1]
    if isinstance(handled, Exception) and run.is_own(next(run.callers())):
        _note_exit(judged(handled))
    return call(*args, **named)


def _at_exit() -> None:
    if isinstance(getattr(sys, "last_value", None), Exception):
        _stop_at(sys.last_value)  # type: ignore[arg-type]


def _thread_error(call: Callable[..., Any], failed: Any) -> None:
    """The script would wait for that thread for ever."""
    call(failed)
    if failed.exc_value and _own_frames(failed.exc_value):
        run.stop("error", **{**judged(failed.exc_value), "wants": "a thread that has died"})


def _own_frames(error: BaseException) -> Any:
    return [frame for frame in faults.frames(error) if run.OWN.holds(frame.filename)]


def _stop_at(error: BaseException) -> None:
    """A Python that the script only asks something may fail."""
    is_syntax = isinstance(error, SyntaxError) and run.OWN.holds(error.filename or "")
    if is_syntax or _own_frames(error):
        run.stop("error", **judged(error))
    _note_exit(judged(error))


def _note_exit(fields: Dict[str, Any]) -> None:
    journal.write(run.FOLDER, "exit", **{**fields, "problem": fields["problem"]._asdict()}, kind="")


def _exit(call: Callable[..., Any], *code: Any) -> None:
    """It counts only if the process then ends, as it may be caught."""
    handled, frame = sys.exc_info()[1], run.own_frame()
    if isinstance(handled, Exception) and _own_frames(handled):
        _note_exit(judged(handled))
    elif frame and any(code):
        place = traceback.FrameSummary(frame.f_code.co_filename, frame.f_lineno, "")
        problem = Problem("error", "", file=place.filename, line=frame.f_lineno)
        wants = _wanted_by_words(str(code[0]), faults.lines_to(place))
        _note_exit({"problem": problem, "wants": wants, **_whereabouts(_positions())})
    call(*code)


def judged(error: BaseException) -> Dict[str, Any]:
    """The fields of a `journal.Stop`."""
    problem, own = faults.describe(error), _own_frames(error)
    sure = is_sure(error)
    if own and not (sure or problem.module):
        problem = problem._replace(file=own[-1].filename, line=own[-1].lineno)
    wants = lacking.wanted(error, run.OWN.holds)
    if isinstance(error, StalledError):
        wants = "its own inputs, or more time"
    if not (wants or sure):
        by_hand = isinstance(error, AssertionError) or type(error) is Exception
        raised = bool(own) and (by_hand or (own[-1].line or "").startswith("raise "))
        near = faults.lines_to(own[-1]) if raised else ""
        wants = _wanted_by_words(f"{type(error).__name__}: {message_of(error)}", near)
    stack = traceback.extract_tb(error.__traceback__)
    files = [frame.filename for frame in stack]
    if _is_from_a_hook(error, stack):
        run.mark("in a hook")
    if run.ON_CPU and not (wants or sure) and _has_kernels(files) and not _is_of_the_batch(error):
        wants = "a GPU"
    where = _whereabouts(sites.own_frames(error))
    return {"problem": problem, "is_sure": sure and not wants, "wants": wants, **where}


def _whereabouts(positions: Sequence[sites.Position]) -> Dict[str, Any]:
    kinds = (kind for frame, _ in positions for kind in type(frame.f_locals.get("self")).__mro__)
    run.mark("in a data set", any(kind.__name__ in ("Dataset", "Sampler") for kind in kinds))
    return {"lines": [line for _, line in positions], "sites": sites.to_leave(positions)}


def _is_from_a_hook(error: BaseException, stack: traceback.StackSummary) -> bool:
    """One that only passes a call on is not to blame for what that raises."""
    hooks = [frame for frame in stack if frame.filename.startswith(os.path.dirname(__file__))]
    passes_on = all(re.search(r"call\(|step\(|fn\(|made\(", f.line or "") for f in hooks[-1:])
    return not passes_on or (isinstance(error, RecursionError) and len(hooks) > 10)


def _wanted_by_words(message: str, code: str) -> str:
    text = f"{message[:2000]}\n{code}"
    if _OF_MEMORY.search(text):
        return "more memory"
    if _OF_PROCESSES.search(text):
        return "several GPUs or its launcher"
    if run.ON_CPU and _OF_THE_DEVICE.search(text):
        return "a GPU"
    if run.is_marked("full precision") and _OF_TYPES.search(text):
        return "a GPU"
    if _OF_SERVICES.search(message):
        return "the network"
    is_file = _OF_A_FILE.search(message) and not _OF_A_LIBRARY.search(message)
    return "a dataset or a checkpoint" if is_file else ""


def _has_kernels(files: Any) -> bool:
    """Whether it has passed through CUDA's own code, or has loaded kernels that cannot run."""
    in_cuda = any(os.path.join("torch", "cuda", "") in file for file in files)
    return in_cuda or bool(run.SETTINGS["has_kernels"] and run.is_marked("model called"))


def _is_of_the_batch(error: BaseException) -> bool:
    """An invented batch that does not fit the model fails on a GPU too."""
    is_early = run.is_marked("invented") and not run.has_noted("reached", "forward")
    return is_early and bool(_OF_SHAPES.search(message_of(error)))


def is_sure(error: BaseException) -> bool:
    """Whether the code fails so whatever its data, its options and its device."""
    message, found = message_of(error), faults.describe(error)
    if STAND_IN in message or any(STAND_IN in str(folder) for folder in sys.path):
        return False
    text = text_of(found.file)
    if found.kind != "error":
        name = found.name or found.module.rpartition(".")[2]
        is_private = found.module.startswith(("torch._C", "torch.cuda")) and run.ON_CPU
        return not is_private and name.isidentifier() and bool(re.search(rf"\b{name}\b", text))
    if BROKEN_LIBRARY.search(message) or _OF_THE_CODE.search(message):
        return not (run.ON_CPU and "compiled with" in message)
    if isinstance(error, SyntaxError):
        return os.path.isfile(error.filename or "")
    if type(error) is NameError:
        name = "".join(re.findall(r"'(\w+)'", message)[:1])
        is_written = bool(re.search(rf"\b{name}\b", text)) and "exec(" not in text
        return is_written and not is_bound(name, run.OWN.tree(found.file))
    keyword = isinstance(error, TypeError) and faults.refused_keyword(message)
    if keyword and not re.search(r"\b(Record|Weights|Line|Text|Absent|_\w+)\.", message):
        return bool(re.search(rf"\b{keyword} ?=", text))
    return False
