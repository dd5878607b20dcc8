"""What git and images leave out: envsolve's local files, and what the repo's .dockerignore names.

Docker's rules are those of github.com/moby/patternmatcher: a pattern is matched against the whole
path from the context's root, what it matches takes all below it along, and the last match decides.
"""

import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from envsolve.model import others, private, runner
from envsolve.model.files import text_of
from envsolve.model.plan import Plan
from envsolve.model.stored import PLAN_FILE
from envsolve.output import added, plans, privacy, record
from envsolve.probe.files import ORIGINALS

ENTRY_SCRIPTS = ("env.sh", "env.ps1", "env.bat")
LOCAL = (
    *("env", "env.*", "env.previous", "env.leaving-*", ".prefix", ".lock", ".pixi", ".*.tmp"),
    *("logs", "source", record.KEPT, private.FILE, privacy.REPO_LINK, "__pycache__", runner.HOME),
    runner.AUTHORS,
)
# All that setup reads in its folder. `?*.lock` does not match `.lock`.
FOR_SETUP = (
    *("setup.sh", "setup.ps1", "setup.bat", *ENTRY_SCRIPTS, runner.FILE),
    *("patches", "companions", others.FOLDER, "?*.lock", PLAN_FILE, record.FILE, added.FILE),
)
_PART = re.compile(r"\*\*/?|\\.|\[[^]]+\]|.", re.S)


def gitignore(plan: Plan) -> bytes:
    lines = [f"# {record.MARK}", *(f"/{name}" for name in LOCAL), "__pycache__/"]
    lines += [f"/{others.FOLDER}/*/{runner.AUTHORS}"] if plan.others else []
    lines += ["/pylock.toml"] if plan.pins and plan.pins.mirrored else []
    lines += [f"!/{name}" for name in ENTRY_SCRIPTS]
    # Many a repo's own .gitignore has *.whl, *.zip or `packages`.
    lines += ["!/packages", "!/packages/*.whl", "!/packages/*.zip"] if plan.pins else []
    return _text(lines)


def repo_rules(repo: Path) -> list[str]:
    """The patterns of the repo's .dockerignore, each as it is written."""
    path = repo / ".dockerignore"
    # A link to any other file would put that file's text into a commit.
    if not os.path.realpath(path).endswith("ignore"):
        return []
    lines = text_of(path).splitlines()
    return [line.strip() for line in lines if line.strip() and not line.startswith("#")]


def image_rules(repo: Path, inside: PurePosixPath | None) -> list[str]:
    """What an image leaves out of the repo, before the files of its own plan are put back."""
    rules = [*repo_rules(repo), f"!{ORIGINALS}", f"{ORIGINALS}/.builds", "**/*.sif", plans.FOLDER]
    if inside:
        base = inside.parent.parent if inside.parent.name == "envs" else inside
        for folder in (_literal(base), f"{_literal(base)}/envs/*"):
            rules += [f"{folder}/{name}" for name in LOCAL]
    return rules


def dockerignore(repo: Path, inside: PurePosixPath | None) -> dict[str, bytes]:
    """Docker reads Dockerfile.dockerignore in place of the repo's own file, not beside it."""
    head = f"# {record.MARK}: the repo's .dockerignore, then envsolve's own rules."
    rules = [head, *image_rules(repo, inside)]
    if inside:
        rules += [f"!{_literal(inside)}/{name}" for name in FOR_SETUP]
        return {"Dockerfile.dockerignore": _text(rules)}
    own = [f"# {record.MARK}", "*", *(f"!{name}" for name in FOR_SETUP)]  # a second build context
    return {"Dockerfile.dockerignore": _text(rules), ".dockerignore": _text(own)}


def find_tests(rules: list[str]) -> list[tuple[str, str]]:
    """For GNU find, last rule first: each one's regex, and what to do with a path that matches."""
    tests = []
    put_back: list[str] = []
    for rule in reversed(rules):
        pattern = posixpath.normpath(rule.removeprefix("!").strip()).lstrip("/")
        if rule.startswith("!"):
            action = "-print0"
            put_back += [] if pattern == ORIGINALS else [pattern]  # find meets that one at the top
        else:
            action = "-true" if put_back else "-prune"
        tests.append((rf"\./{_regex(pattern)}(/.*)?", action))
    return tests


def _regex(pattern: str) -> str:
    """As a POSIX extended regex."""
    parts = _PART.findall(pattern)
    plain_suffix = pattern.startswith("**") and not re.search(r"^/|[*?[\\]", pattern[2:])
    regex = ""
    for number, part in enumerate(parts, 1):
        if part.startswith("**"):
            regex += ".*" if number == len(parts) or plain_suffix else "(.*/)?"
        elif part in ("*", "?"):
            regex += "[^/]*" if part == "*" else "[^/]"
        elif part.startswith("[") and len(part) > 1:
            regex += part
        else:
            regex += re.sub(r"[.[\\()*+?{|^$]", r"\\\g<0>", part[-1])
    return regex


def _literal(folder: PurePosixPath) -> str:
    """A pattern for that folder. A backslash would be a separator on Windows."""
    return re.sub(r"[*?[\\\n]|^[#!\s]", "?", str(folder))


def _text(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
