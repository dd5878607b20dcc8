"""Filling the empty submodules that a plan needs. Written by envsolve."""

import re
from pathlib import Path

from . import sources
from .context import PLAN, RECIPE, REPO, capture, succeeds
from .tools import Failure, say


def fetch_submodules() -> None:
    day = PLAN["request"]["as_of"] or PLAN["repo_date"]
    for submodule in RECIPE["submodules"]:
        path, url = submodule["path"], submodule["url"]
        if (REPO / path).is_dir() and any((REPO / path).iterdir()):
            continue
        if "vendor" not in PLAN["sources"] and ("://" in url or "@" in url):
            raise Failure(
                f"submodule {path} is empty, and --sources does not allow fetching {url}. Run "
                "`git submodule update --init --recursive` yourself, then `envsolve resolve`."
            )
        # A repo that was downloaded as an archive has no record of the submodule's commit.
        tracked = capture("git", "ls-files", "--stage", "--", path, cwd=REPO).stdout
        if tracked.startswith("160000"):
            command = ["submodule", "update", "--init", "--recursive", "--", path]
        else:
            taken = f"that of {day}" if day else "its newest"
            say(f"warning: the commit of {path} is not recorded here, so {taken} is taken")
            command = ["clone", "--recursive", "--", url, path]
        # Authors who push write git@host:path, which needs a key even for a public repo.
        ssh = re.match(r"git@([\w.-]+):", url)
        tries = [[], ["-c", f"url.https://{ssh[1]}/.insteadOf={ssh[0]}"]] if ssh else [[]]
        if not any(succeeds(["git", *options, *command], cwd=REPO) for options in tries):
            raise Failure(f"submodule {path} could not be fetched from {url}; see above.")
        if command[0] == "clone" and day:
            _go_back(REPO / path, day)


def _go_back(clone: Path, day: str) -> None:
    commit = sources.git(
        clone, "rev-list", "-1", "--first-parent", f"--until={day}T23:59:59Z", "HEAD"
    )
    if commit:
        sources.git(clone, "checkout", "-q", commit)
        sources.git(clone, "submodule", "update", "--init", "--recursive")
