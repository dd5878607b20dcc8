"""Asking git about a checkout, without letting the checkout's configuration run programs."""

import datetime
import os
import subprocess
from pathlib import Path

_NO_PROGRAMS = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_OTHER_CHECKOUT = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"}
_QUERY_SECONDS = 20


def run(
    folder: Path, *arguments: str, protocols: str = "", seconds: float | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Run git in `folder`. It reaches other repos only by `protocols`, such as `https:ssh`."""
    env = {name: value for name, value in os.environ.items() if name not in _OTHER_CHECKOUT}
    return subprocess.run(
        ["git", "-C", str(folder), *_NO_PROGRAMS, *arguments],
        env=env | {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": protocols or "none"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=seconds,
        check=False,
    )


def _query(folder: Path, *arguments: str) -> bytes:
    """What git answers; nothing outside a checkout, or where git is not installed."""
    try:
        done = run(folder, *arguments, seconds=_QUERY_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return b""
    return done.stdout if done.returncode == 0 else b""


def tracked(folder: Path) -> list[str]:
    """The files under `folder` that git tracks, relative to it."""
    return os.fsdecode(_query(folder, "ls-files", "-z")).split("\0")[:-1]


def last_commit_date(folder: Path) -> datetime.date | None:
    """The day of the last commit that changed something under `folder`."""
    words = _query(folder, "rev-list", "-1", "--format=%cd", "--date=short", "HEAD", "--", ".")
    try:
        return datetime.date.fromisoformat(words.split()[-1].decode())
    except (IndexError, ValueError):
        return None
