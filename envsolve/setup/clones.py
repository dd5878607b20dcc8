"""Filling the folders that come from other repos: submodules, and what the authors clone."""

import re
import shutil
import tempfile
from pathlib import Path

from envsolve.index import git
from envsolve.model import events, programs
from envsolve.model.errors import EnvsolveError
from envsolve.model.plan import Plan
from envsolve.model.project.needs import ClonedFolder


def fetch_submodules(plan: Plan) -> None:
    repo, day = Path(plan.repo), plan.request.as_of or plan.repo_date
    for submodule in plan.recipe.submodules:
        path, url = submodule.path, submodule.url
        if (repo / path).is_dir() and any((repo / path).iterdir()):
            continue
        if "vendor" not in plan.sources and ("://" in url or "@" in url):
            raise EnvsolveError(
                f"submodule {path} is empty, and --sources does not allow fetching {url}. Run "
                "`git submodule update --init --recursive` yourself, then `envsolve resolve`."
            )
        # A repo that was downloaded as an archive has no record of the submodule's commit.
        tracked = programs.capture(["git", "ls-files", "--stage", "--", path], cwd=repo).stdout
        if tracked.startswith("160000"):
            command = ["submodule", "update", "--init", "--recursive", "--", path]
        else:
            taken = f"that of {day}" if day else "its newest"
            events.warn(f"the commit of {path} is not recorded here, so {taken} is taken")
            command = ["clone", "--recursive", "--", url, path]
        # Authors who push write git@host:path, which needs a key even for a public repo.
        ssh = re.match(r"git@([\w.-]+):", url)
        tries = [[], ["-c", f"url.https://{ssh[1]}/.insteadOf={ssh[0]}"]] if ssh else [[]]
        if all(programs.run(["git", *options, *command], cwd=repo) for options in tries):
            raise EnvsolveError(f"submodule {path} could not be fetched from {url}; see above.")
        if command[0] == "clone" and day and (commit := git.commit_on(repo / path, "HEAD", day)):
            git.run(repo / path, "checkout", "-q", commit)
            git.run(repo / path, "submodule", "update", "--init", "--recursive")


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
    with tempfile.TemporaryDirectory(prefix=".fetch-", dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        shutil.copytree(source, draft, symlinks=True)
        if target.exists():
            target.rmdir()
        draft.rename(target)
