"""Telling when a running script has started, or stands still."""

import faulthandler
import gc
import os
import re
import sys
import threading
import time
import traceback
import types
from pathlib import Path
from typing import List, Tuple

from . import jit_locks, lacking
from .own_code import OwnCode
from .resuming import Position

CodeLine = Tuple[types.CodeType, int]
_KEPT: List[List[Position]] = []
WORK = 5.0  # seconds of the script's own work, without its imports and compiling
_PROBE = os.path.join(os.path.dirname(__file__), "")
_TICK = 0.05
_LONGEST = 3600  # seconds, even for an import that compiles all the while
_LARGEST = 6 << 30  # bytes: it builds a large model, or loads its data
_COMPILES = re.compile(r"cpp_extension|distutils|pyximport|[/\\]Cython[/\\]")
_TRAINS = re.compile(r"[/\\]torch[/\\]autograd[/\\](__init__|graph)\.py$")


class Watch:
    def __init__(self, own: OwnCode, limit: float, dump: Path) -> None:
        """The process ends, with its stacks in `dump`, when an import stands still for `limit`."""
        self._own, self._limit, self._dump = own, limit, dump.open("w")
        self._began = time.time()

    def until_at_work(self, thread: threading.Thread) -> List[Position]:
        """Where the thread is once it trains, or has worked for long enough. Outermost first."""
        worked, modules = 0.0, 0
        while True:
            time.sleep(_TICK)
            places = _places(thread)
            compiles = self._compiles(places)
            moves = compiles or len(sys.modules) != modules
            imports = any(map(self._is_foreign_import, places))
            modules = len(sys.modules)
            if (moves or not imports) and time.time() - self._began < _LONGEST:
                faulthandler.dump_traceback_later(self._limit, file=self._dump, exit=True)
            if not (moves or imports):
                worked += _TICK
                trains = any(_TRAINS.search(code.co_filename) for code, _ in places)
                if trains or worked > min(WORK, self._limit) or (worked > 1 and _is_large()):
                    _KEPT.append(_positions(thread))
                    return _KEPT[-1]

    def _is_foreign_import(self, place: CodeLine) -> bool:
        code = place[0]
        if code.co_name == "create_module":
            return True
        is_module = code.co_name == "<module>" and not code.co_filename.startswith(("<", _PROBE))
        return is_module and not self._own.holds(code.co_filename)

    def _compiles(self, places: List[CodeLine]) -> bool:
        files = [(code.co_filename, line) for code, line in places]
        if any(_COMPILES.search(file) for file, _ in files):
            return True
        folder = os.environ.get("TORCH_EXTENSIONS_DIR")
        if time.time() - self._began < _LONGEST and jit_locks.taken_since(self._began, folder):
            return True  # in a child process
        own = [traceback.FrameSummary(*place, "") for place in files if self._own.holds(place[0])]
        return any(lacking.BUILD_COMMAND.search(frame.line or "") for frame in own[-1:])


def _positions(thread: threading.Thread) -> List[Position]:
    frame = sys._current_frames().get(thread.ident or 0)
    stack = list(traceback.walk_stack(frame)) if frame else []
    return [(frame, line or 0) for frame, line in reversed(stack)]


def _places(thread: threading.Thread) -> List[CodeLine]:
    """Where the thread is, without a hold on its frames.

    Whoever lets go of a frame last destroys its variables, and some of torch's crash in any thread
    but their own. So the frames are kept for good if the thread may have run meanwhile. Python 3.11
    can also hang if it collects garbage here.
    """
    collects, began = gc.isenabled(), time.monotonic()
    gc.disable()
    positions = _positions(thread)
    places = [(frame.f_code, line) for frame, line in positions]
    if time.monotonic() - began > sys.getswitchinterval() / 2:
        _KEPT.append(positions)
    del positions
    if collects:
        gc.enable()
    return places


def _is_large() -> bool:
    if sys.platform == "win32":
        return False
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 > _LARGEST
