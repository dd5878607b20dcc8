"""Filling the folders that the authors clone from other repos. Written by envsolve."""

import shutil
import tempfile
from pathlib import Path
from typing import Any, Dict

from . import sources
from .context import PLAN, RECIPE, REPO
from .tools import Failure, say


def fetch_clones() -> None:
    """A folder that holds anything is the user's, and stays as it is."""
    for clone in RECIPE["clones"]:
        target = REPO / clone["path"]
        if not target.exists() or (target.is_dir() and not any(target.iterdir())):
            try:
                _fetch(clone, target)
            except Failure as failure:
                raise Failure(
                    f"{clone['path']} could not be filled from {clone['url']}: {failure}. "
                    f"Do it by hand: {'; '.join(clone['steps'])}"
                ) from None


def _fetch(clone: Dict[str, Any], target: Path) -> None:
    if REPO not in target.resolve().parents:
        raise Failure("a link leads it out of the repo")
    with sources.Clone(clone["url"]) as remote:
        commit = remote.commit(clone["ref"], PLAN["repo_date"] or "")
        root = remote.checkout(commit).resolve()
    say(f"==> Filling {clone['path']} from {clone['url']} at {commit[:10]}")
    for path, why in sources.fill_submodules(root).items():
        say(f"warning: its submodule {path} is empty: {why}")
    source = (root / clone["source"]).resolve()
    if not source.is_dir() or root not in (source, *source.parents):
        raise Failure(f"it has no folder {clone['source']}")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".fetch-", dir=str(target.parent)) as scratch:
        draft = Path(scratch, target.name)
        shutil.copytree(str(source), str(draft), symlinks=True)
        if target.exists():
            target.rmdir()
        draft.rename(target)
