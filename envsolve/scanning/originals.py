"""The working tree's files as they are without envsolve's own patches."""

import contextlib
from pathlib import Path

from envsolve.model import diffs, originals
from envsolve.model.errors import EnvsolveError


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
