"""Filling the empty submodules that a plan needs."""

import re
from pathlib import Path

from envsolve.index import git
from envsolve.model import events, programs
from envsolve.model.errors import EnvsolveError
from envsolve.model.plan import Plan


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
