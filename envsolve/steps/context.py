"""The plan, its folders, and running programs. Written by envsolve."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Dict, List, Optional, Sequence

from . import private
from .tools import Failure, fingerprint

OUT = Path(__file__).resolve().parent.parent
PLAN: Dict[str, Any] = private.load_plan(OUT)
RECIPE: Dict[str, Any] = PLAN["recipe"]
REPO: Path = (OUT / PLAN["repo"]).resolve()
STATE = Path(sys.prefix) / "envsolve"
# -I ignores PYTHONUTF8, without which Windows writes pipes and ninja's files in its code page.
ISOLATED_PYTHON = (sys.executable, "-I", "-X", "utf8")


def stamp(*values: object) -> Path:
    """A file that exists once the work that `values` describe is done."""
    (STATE / "done").mkdir(parents=True, exist_ok=True)
    return STATE / "done" / fingerprint(*values)


def succeeds(
    command: Sequence[str], env: Optional[Dict[str, str]] = None, cwd: Path = STATE
) -> bool:
    return subprocess.call(command, env={**os.environ, **(env or {})}, cwd=str(cwd)) == 0


def capture(*command: object, cwd: Path = STATE) -> "subprocess.CompletedProcess[str]":
    """Run a program for its output, with what it says on stderr too."""
    words = [str(word) for word in command]
    try:
        return subprocess.run(
            words,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=str(cwd),
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        return subprocess.CompletedProcess(words, 127, f"{words[0]}: {error.strerror}")


def site_folders() -> List[Path]:
    return [Path(entry) for entry in sys.path if entry.endswith("-packages")]


def in_site(*patterns: str) -> List[Path]:
    return [path for site in site_folders() for p in patterns for path in sorted(site.glob(p))]


def locked(name: str) -> Optional[Path]:
    """The lock file of that name, if it is there and was made from this plan."""
    path = OUT / name
    if not path.exists():
        return None
    if f"envsolve-input: {PLAN['digest']}" not in path.read_text(encoding="utf-8-sig"):
        raise Failure(f"{path} was made for another plan. Run `envsolve lock`, or delete it.")
    return path
