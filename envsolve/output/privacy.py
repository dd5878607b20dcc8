"""A plan as its files hold it: without logins, and without the user's own paths."""

import json
import os
import re
from pathlib import Path

import msgspec

from envsolve.model import private
from envsolve.model.files import unlinked, write_atomic
from envsolve.model.plan import Plan
from envsolve.model.private import Secrets

REPO_LINK = "repo.link"  # leads from a written folder to a repo whose path is the user's own


def public(plan: Plan) -> Plan:
    """Return the plan with each URL and each installed tool in its public form."""
    repo = Path(plan.repo)
    fields = msgspec.to_builtins(plan)
    whole = json.dumps(fields)
    if private.hide(whole, repo, {}) != whole:  # seldom, and the walk is slow
        fields = private.each_text(fields, lambda text: private.hide(text, repo, {}))
    explanations = [(fields, "reasons"), (fields, "why"), (fields, "deviations")]
    explanations += [(repair, "why") for repair in fields["request"]["repairs"]]
    explanations += [(reading, "note") for reading in fields["request"]["readings"]]
    for holder, key in explanations:  # they may name an installed tool, or quote an error
        holder[key] = private.each_text(holder[key], lambda text: _without_folders(text, repo))
    for key in private.TOOLS:
        fields["recipe"][key] = _without_folders(fields["recipe"][key], repo)
    return msgspec.convert(fields, Plan)


def _homes() -> list[Path]:
    home = Path(os.path.expanduser("~"))
    return [path for path in (home, home.resolve()) if path.is_absolute() and path.name]


def _without_folders(text: str, repo: Path) -> str:
    names = [(repo, private.ROOT), *((home, private.HOME) for home in _homes())]
    for folder, name in names:
        text = re.sub(rf"(?<![\w./}}]){re.escape(str(folder))}(?![\w.-])", name, text)
    return text


def needs_link(repo: Path, out: Path) -> bool:
    """Tell whether the way from `out` to the repo spells out the home or an absolute path."""
    if os.name == "nt" or out.is_relative_to(repo) or repo.is_relative_to(out):
        return False
    if any(repo.is_relative_to(home) and not out.is_relative_to(home) for home in _homes()):
        return True
    return os.path.commonpath([repo, out]) == repo.anchor


def lacks_link(repo: Path, out: Path) -> bool:
    out = Path(os.path.realpath(out))
    return needs_link(repo, out) and Path(os.path.realpath(out / REPO_LINK)) != repo


def link(repo: Path, out: Path) -> None:
    path = out / REPO_LINK
    if path.is_symlink():
        path.unlink()
    path.symlink_to(os.path.relpath(repo, os.path.realpath(out)))


def write(folder: Path, secrets: Secrets) -> None:
    """Write the private file, for its owner alone to read. With no secrets, remove it."""
    if secrets == private.read(folder):
        return
    path = unlinked(folder, private.FILE)
    if secrets:
        write_atomic(path, json.dumps(secrets, indent=2, sort_keys=True).encode(), secret=True)
    else:
        path.unlink()
