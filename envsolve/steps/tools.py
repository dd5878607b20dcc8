"""What the steps share that needs no plan. Written by envsolve."""

import hashlib
import json
import sys
from pathlib import Path


class Failure(Exception):
    """A step cannot go on. The message names the cause and what to do next."""


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def fingerprint(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def write_atomic(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(path.name + ".envsolve-tmp")
    try:
        draft.write_bytes(data)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        if draft.exists():
            draft.unlink()
