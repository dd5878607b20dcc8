"""Running git, and fetching repos and their submodules."""

import datetime
import os
import re
import shutil
import tempfile
from pathlib import Path

from envsolve.index.downloads import cache_folder
from envsolve.model import programs
from envsolve.model.errors import EnvsolveError
from envsolve.model.files import text_of
from envsolve.model.private import redacted


def capture(
    folder: Path, *arguments: str, protocols: str = "", seconds: float | None = None
) -> programs.Finished:
    """Run git in `folder`, with no prompts and none of the programs that a checkout may name.

    With `protocols`, such as `https:ssh`, it reaches other repos by those alone.
    """
    env = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
    if protocols:
        env["GIT_ALLOW_PROTOCOL"] = protocols
    for name in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"):
        env.pop(name, None)  # they would lead to another checkout
    no_programs = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
    command = ["git", "-C", folder, *no_programs, *arguments]
    return programs.capture(command, env=env, timeout=seconds)


def run(folder: Path, *arguments: str) -> str:
    """Run git on a dependency, and return what it prints. Raises EnvsolveError if it fails."""
    if not shutil.which("git"):
        raise EnvsolveError("a dependency comes from a git repo, and git is not installed.")
    done = capture(folder, "-c", "core.autocrlf=false", "-c", "core.longpaths=true", *arguments)
    if done.code:
        lines = done.stderr.splitlines()
        said = next((line for line in lines if line.strip() and not line.startswith("warning")), "")
        raise EnvsolveError(redacted(f"git {arguments[0]} failed: {said or 'no such ref'}"))
    return done.stdout.strip()


def commit_on(folder: Path, branch: str, day: datetime.date) -> str:
    """Return a branch's commit at the end of a day; empty if the branch is younger."""
    return run(folder, "rev-list", "-1", "--first-parent", f"--until={day}T23:59:59Z", branch)


class Remote:
    """A repo, cloned when its history is first needed and dropped at the end of the `with`."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._scratch = tempfile.TemporaryDirectory(prefix=".fetch-", dir=cache_folder())

    def __enter__(self) -> "Remote":
        return self

    def __exit__(self, *error: object) -> None:
        self._scratch.cleanup()

    def _clone(self) -> Path:
        folder = Path(self._scratch.name, "repo")
        if not folder.exists():
            run(folder.parent, "clone", "-qn", "--filter=blob:none", "--", self.url, folder.name)
        return folder

    def commit(self, ref: str, as_of: datetime.date | None = None) -> str:
        """Return the commit that `ref` names. A branch is taken as it was on the day `as_of`."""
        if re.fullmatch("[0-9a-f]{40}", ref):
            return ref
        if ref.startswith("-"):
            raise EnvsolveError(f"{ref!r} is not a branch, tag or commit.")
        folder, branch = self._clone(), f"refs/remotes/origin/{ref or 'HEAD'}"
        if run(folder, "for-each-ref", branch):
            dated = commit_on(folder, branch, as_of) if as_of else ""
            return dated or run(folder, "rev-parse", branch)
        if ref.startswith("refs/"):  # such as a pull request's, which a clone leaves out
            run(folder, "fetch", "-q", "origin", f"+{ref}:{ref}")
        return run(folder, "rev-parse", "-q", "--verify", f"{ref or 'HEAD'}^{{commit}}")

    def commits_after(self, commit: str) -> list[str]:
        """Return the later commits of the default branch, oldest first."""
        span = f"{commit}..refs/remotes/origin/HEAD"
        return run(self._clone(), "rev-list", "--first-parent", "--reverse", span).split()

    def checkout(self, commit: str) -> Path:
        """Return the folder in the cache that holds the commit's files, submodules aside."""
        root = cache_folder() / commit
        if not root.exists():
            folder = self._clone()
            try:
                run(folder, "checkout", "-qf", commit, "--")
            except EnvsolveError:  # it is on no branch
                run(folder, "fetch", "-q", "origin", commit)
                run(folder, "checkout", "-qf", commit, "--")
            draft = shutil.copytree(folder, folder.with_name(commit), symlinks=True)
            if not root.exists():  # another run may have finished first
                draft.rename(root)
        return root


def fill_submodules(root: Path) -> dict[str, str]:
    """Fetch the empty submodules. Return the path of each that stays empty, with the reason."""
    failed = {}
    for path in re.findall(r"(?m)^\s*path\s*=\s*(.+?)\s*$", text_of(root / ".gitmodules")):
        if (root / path).is_dir() and os.listdir(root / path) in ([], [".git"]):
            try:
                run(root, "submodule", "update", "--init", "--recursive", "--force", "--", path)
            except EnvsolveError as failure:
                failed[path] = str(failure)
    return failed
