"""Running a script again without its imports: it forks just before its first guess."""

import contextlib
import importlib
import os
import random
import signal
import sys
import threading
from typing import Any, List

from . import journal

_SETTLED = "ENVSOLVE_TRIAL_SETTLED"  # by a process that has started this one
_threads: List[int] = []  # torch's own number, while it is held to one
_due = [_SETTLED not in os.environ]


def is_due() -> bool:
    return _due[0]


def forgo() -> None:
    _due[0] = False
    if _threads and sys.modules["torch"].get_num_threads() == 1:
        sys.modules["torch"].set_num_threads(_threads.pop())


def hold_threads(torch: Any) -> None:
    """OpenMP hangs in a fork if it has had several threads before."""
    if is_due():
        _threads.append(torch.get_num_threads())
        torch.set_num_threads(1)


def serve(folder: str) -> None:
    """Return once for each run, in a fork. CUDA does not outlive a fork, nor does a thread."""
    os.environ[_SETTLED] = "1"
    _due[0] = False
    if threading.current_thread() is threading.main_thread() and not _has_started_cuda():
        if "torch" in sys.modules or not {"jax", "tensorflow"}.intersection(sys.modules):
            with contextlib.suppress(Exception):  # each optimizer imports it, which takes seconds
                importlib.import_module("torch._dynamo")
        _fork_on_demand(folder)
    journal.write(folder, "process", pid=os.getpid())
    forgo()


def _has_started_cuda() -> bool:
    """The driver's library then holds this device open."""
    handles = (os.path.join("/proc/self/fd", name) for name in os.listdir("/proc/self/fd"))
    return any("nvidia-uvm" in os.path.realpath(handle) for handle in handles)


def _fork_on_demand(folder: str) -> None:
    from ..confinement.kernel import exit_code

    state = random.getstate()
    asked, asks = os.pipe()
    before = signal.signal(signal.SIGUSR1, lambda *_: os.write(asks, b"1"))
    while True:
        journal.write(folder, "rewind", pid=os.getpid(), length=journal.size(folder))
        child = os.fork()
        if not child:
            os.setpgid(0, 0)
            signal.signal(signal.SIGUSR1, before)
            random.setstate(state)
            return
        code = exit_code(os.waitpid(child, 0)[1])
        if not code:
            os._exit(0)  # a shell script may go on to its next command
        journal.write(folder, "mark", name=f"code {code}", on=True)
        os.read(asked, 1)
