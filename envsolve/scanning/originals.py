"""The working tree's files as they are without envsolve's own patches."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

import msgspec

from envsolve.model import diffs, originals
from envsolve.model.errors import EnvsolveError
from envsolve.probe.files import ORIGINALS, checksum


def generated_modules(root: Path, listed: Iterable[str]) -> set[str]:
    """Return the Python files that are as setup's builds made them. No plan rests on those."""
    try:
        record = (root / ORIGINALS / ".builds/made.json").read_bytes()
        made = msgspec.json.decode(record, type=dict[str, dict[str, dict[str, str]]])["made"]
    except (OSError, msgspec.MsgspecError, KeyError):
        return set()
    new = (p for p in listed if p in made and p.endswith(".py") and "displaced" not in made[p])
    return {path for path in new if made[path].get("sum") == checksum(root / path)}


class Originals:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._applied = set(originals.patched_files(self.root))
        plans = [*root.glob("*/envsolve.json"), *root.glob(".envsolve/envs/*/envsolve.json")]
        files = sorted(f for plan in plans for f in plan.parent.glob("patches/[0-9][0-9]-*.patch"))
        self._stored = [diffs.parse(file.read_bytes()) for file in files if file.is_file()]

    def before_setup(self, path: str, data: bytes) -> bytes:
        """Return `data` without setup's patches. Patched lines that were edited are the user's."""
        with contextlib.suppress(EnvsolveError):
            if path in self._applied:
                return originals.unpatched(self.root, path, data) or data
        return data

    def of(self, path: str, data: bytes) -> bytes:
        """Return `data` without any patch: a clone may hold patched sources and a stored plan."""
        data = self.before_setup(path, data)
        earlier = (diffs.before_patch(data, hunks) for name, hunks in self._stored if name == path)
        return next(filter(None, earlier), data)
