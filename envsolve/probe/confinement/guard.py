"""Confining a Python from within, where there are no namespaces.

Under Landlock it only lets a script go on past a write. Alone, it is all that holds the script.
"""

import os
import threading
import time
from typing import List

from . import guard_files, guard_reach


def install(writable: List[str], alone: bool, withheld: List[str]) -> None:
    """The first of `writable` is the scratch folder. `withheld` gets what was not really done."""
    files = guard_files.Files(writable, withheld)
    files.divert()
    if alone:
        files.enforce()
        guard_reach.refuse_network()
        guard_reach.Programs(withheld).refuse()
    if os.name == "nt":
        threading.Thread(target=_end_with, args=(writable[0],), daemon=True).start()


def _end_with(scratch: str) -> None:
    """The launcher removes the folder as it ends."""
    while os.path.exists(os.path.join(scratch, "envsolve-guard", "sitecustomize.py")):
        time.sleep(0.5)
    os._exit(1)
