"""Filling the folders that the authors clone from other repos."""

import shutil
import tempfile
from pathlib import Path

from envsolve.index import git
from envsolve.model import events
from envsolve.model.errors import EnvsolveError
from envsolve.model.plan import Plan
from envsolve.model.project.needs import ClonedFolder


def fetch_clones(plan: Plan) -> None:
    """A folder that holds anything is the user's, and stays as it is."""
    for clone in plan.recipe.clones:
        target = Path(plan.repo) / clone.path
        if not target.exists() or (target.is_dir() and not any(target.iterdir())):
            try:
                _fetch(plan, clone, target)
            except EnvsolveError as failure:
                raise EnvsolveError(
                    f"{clone.path} could not be filled from {clone.url}: {failure}. "
                    f"Do it by hand: {'; '.join(clone.steps)}"
                ) from None


def _fetch(plan: Plan, clone: ClonedFolder, target: Path) -> None:
    if Path(plan.repo) not in target.resolve().parents:
        raise EnvsolveError("a link leads it out of the repo")
    with git.Remote(clone.url) as remote:
        commit = remote.commit(clone.ref, plan.repo_date)
        root = remote.checkout(commit).resolve()
    events.step(f"Filling {clone.path} from {clone.url} at {commit[:10]}")
    for path, why in git.fill_submodules(root).items():
        events.warn(f"its submodule {path} is empty: {why}")
    source = (root / clone.source).resolve()
    if not source.is_dir() or root not in (source, *source.parents):
        raise EnvsolveError(f"it has no folder {clone.source}")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".fetch-", dir=str(target.parent)) as scratch:
        draft = Path(scratch, target.name)
        shutil.copytree(str(source), str(draft), symlinks=True)
        if target.exists():
            target.rmdir()
        draft.rename(target)
