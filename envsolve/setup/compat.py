"""Putting the module that restores old names into the environment."""

import json
from collections.abc import Sequence
from pathlib import Path

from envsolve.probe.files import write_atomic
from envsolve.setup import probing

PACKAGE = "_envsolve_compat"


def install(site: Path, rows: bytes, companions: Sequence[str]) -> None:
    """`companions` are built from a folder as the repo's packages are, so it is told their names.

    The .pth file comes last, so that Python never starts with half of the module.
    """
    table = f"ROWS = {json.loads(rows)!a}\nDEPENDENCIES = {list(companions)!a}\n"
    modules = [*probing.files("restored"), ("table.py", table.encode())]
    probing.write_modules(site / PACKAGE, modules)
    start = f"import {PACKAGE}.table; {PACKAGE}.start({PACKAGE}.table.ROWS)\n"
    write_atomic(site / f"{PACKAGE}.pth", start.encode())
