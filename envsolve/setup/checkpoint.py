"""What setup has put into the repo, saved while an environment waits as PREFIX.previous.

If that environment comes back, so do its libraries and its patches.
"""

import json
import os
import re
import shutil
from pathlib import Path

from envsolve.model import originals
from envsolve.probe import journal
from envsolve.probe.files import checksum, read_state, write_atomic
from envsolve.setup import guard, patches
from envsolve.setup.artefacts import Artefacts


def save(previous: Path, repo: Path) -> None:
    folder = previous / "envsolve" / "checkpoint"
    if (folder / "made.json").exists():
        return
    record = Artefacts(repo)
    made = {}
    for path in record.intact():
        journal.copy(path, folder / "files" / record.made[path]["sum"])
        made[path.relative_to(repo).as_posix()] = record.made[path]
    for number, (name, diff) in enumerate(originals.changes(repo).items()):
        head = b"+++ b/" + os.fsencode(name)
        diff = re.sub(rb"(?m)^\+\+\+ .*", lambda _: head, diff, count=1)  # noqa: B023
        write_atomic(folder / "patches" / f"{number}.patch", diff)
    write_atomic(folder / "made.json", json.dumps({"repo": str(repo), "made": made}).encode())


def roll_back(prefix: Path, repo: Path) -> None:
    """Only what setup made is changed, so an edit that the user made meanwhile stays."""
    folder = prefix / "envsolve" / "checkpoint"
    saved = read_state(folder / "made.json", repo="", made={})
    if saved["repo"] == str(repo):
        guard.settle(repo, guard.Builder(""))
        record = Artefacts(repo)
        record.withdraw(lambda entry: entry not in saved["made"].values())
        try:
            patches.apply_all(repo, folder / "patches")
        finally:
            for name, entry in saved["made"].items():
                path = repo / name
                if checksum(path) != entry["sum"]:
                    if os.path.lexists(str(path)):
                        entry = dict(entry, displaced=record.keep(path, path))
                    journal.copy(folder / "files" / entry["sum"], path)
                record.made[path] = entry
            record.save()
    shutil.rmtree(str(folder), ignore_errors=True)
