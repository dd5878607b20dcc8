"""Putting the compatibility module into the environment. Written by envsolve."""

import json
import sysconfig
from pathlib import Path
from typing import List, Optional

from .tools import Failure, write_atomic

PACKAGE = "_envsolve_compat"
_STEPS = Path(__file__).resolve().parent


def _companions(plan: Path) -> List[str]:
    """They are built from a folder as the repo's own packages are, and only this tells which."""
    if not plan.exists():
        return []
    packages = json.loads(plan.read_text(encoding="utf-8-sig"))["recipe"]["packages"]
    return [companion["name"] for companion in packages["companions"]]


def install(table: Path = _STEPS.parent / "restored.json", site: Optional[Path] = None) -> None:
    """The .pth file comes last, so that Python never starts with half of the module."""
    site = site or Path(sysconfig.get_path("purelib"))
    try:
        rows = [list(row) for row in json.loads(table.read_text(encoding="utf-8-sig"))]
    except (ValueError, TypeError):
        raise Failure(f"{table} is damaged. Run `envsolve resolve` to write it again.") from None
    for module in _STEPS.glob("restored/*.py"):
        write_atomic(site / PACKAGE / module.name, module.read_bytes())
    text = f"ROWS = {rows!a}\nDEPENDENCIES = {_companions(table.with_name('envsolve.json'))!a}\n"
    write_atomic(site / PACKAGE / "table.py", text.encode())
    for compiled in site.glob(f"{PACKAGE}/__pycache__/*.pyc"):  # their dates count whole seconds
        compiled.unlink()
    start = f"import {PACKAGE}.table; {PACKAGE}.start({PACKAGE}.table.ROWS)\n"
    write_atomic(site / f"{PACKAGE}.pth", start.encode())
