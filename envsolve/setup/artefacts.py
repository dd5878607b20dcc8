"""The record of what builds left in a repo, and taking it out again.

It lies in the repo, since all environments share the working tree, and each may be deleted. So
does every file of the user's that a build displaced.
"""

import contextlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from envsolve.model import migrations
from envsolve.probe import journal
from envsolve.probe.files import checksum, read_state, write_atomic
from envsolve.setup import patches

# For a file: `sum`, `build` (empty if unknown), `plan` (its folder), `toolchain`, and `displaced`,
# the name of the user's file that was in its place. A folder has no `sum`.
Entry = dict[str, Any]


class Artefacts:
    def __init__(self, root: Path) -> None:
        self.root, self._folder = root, journal.folder_of(root)
        made = read_state(self._folder / "made.json", made={})["made"]
        self.made: dict[Path, Entry] = {
            root / name: {"build": "", "plan": "", "toolchain": "", **entry}
            for name, entry in made.items()
            if isinstance(entry, dict) and journal.is_plain(root, name)
        }

    def intact(self, wanted: Callable[[Entry], bool] = bool) -> list[Path]:
        """The files that are still as a build left them."""
        return [
            path
            for path, entry in self.made.items()
            if wanted(entry) and entry.get("sum") == checksum(path) != ""
        ]

    def keep(self, saved: Path, path: Path) -> str:
        """Move a copy of the user's `path` to where it stays, and return its name there."""
        name = f"{path.relative_to(self.root).as_posix()}.{checksum(saved)[:8]}.orig"
        if saved != self._folder / name:
            journal.copy(saved, journal.make_folder(self.root) / name)
            saved.unlink()
        return name

    def kept(self, name: object) -> Path | None:
        if name and journal.is_plain(self._folder, name):
            path = self._folder / str(name)
            return path if os.path.lexists(path) else None
        return None

    def withdraw(self, wanted: Callable[[Entry], bool]) -> None:
        """Remove these files, and put back those that they displaced. An edited one stays."""
        intact = set(self.intact(wanted))
        for path in sorted(self.made, reverse=True):
            entry = self.made[path]
            if not wanted(entry):
                continue
            original = self.kept(entry.get("displaced"))
            if original and (path in intact or not os.path.lexists(path)):
                journal.copy(original, path)
                original.unlink()
            elif path in intact:
                path.unlink()
            if "sum" not in entry or path.parent.suffix == ".egg-info":
                with contextlib.suppress(OSError):  # it holds something else
                    (path.parent if "sum" in entry else path).rmdir()
            if "sum" in entry or not path.is_dir():
                del self.made[path]
        self.save()

    def save(self) -> None:
        file = self._folder / "made.json"
        if self.made:
            made = {path.relative_to(self.root).as_posix(): e for path, e in self.made.items()}
            journal.make_folder(self.root)
            write_atomic(file, json.dumps({"made": made}, sort_keys=True).encode())
        elif file.exists():
            file.unlink()
        patches.tidy(self.root)


def plan_name(out: Path, root: Path) -> str:
    """Names a written folder in a way that holds when the repo is moved or copied."""
    out = out.resolve()
    return (out.relative_to(root) if root in out.parents else out).as_posix()


def take_over(state: Path, repo: Path, out: Path) -> None:
    """Move what an earlier release recorded inside an environment to the repo's record."""
    old = migrations.artefacts(state, repo)
    if old.made or old.displaced:
        record = Artefacts(repo)
        for path in old.made:
            entry = {"sum": checksum(path), "plan": plan_name(out, repo)}
            record.made[path] = dict(entry, build="", toolchain="")
        for saved, path in old.displaced:
            if checksum(saved) == checksum(path):
                saved.unlink()
            else:
                record.made.get(path, {})["displaced"] = record.keep(saved, path)
        record.save()
    migrations.forget_artefacts(state, repo)
