"""The logins and local paths that a plan needs, and that its files do not hold.

The files hold each URL in a public form. OUT/private.json, which git ignores, holds the rest.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote

from envsolve.model.errors import EnvsolveError, InputError

FILE = "private.json"
HOME = "${HOME}"
ROOT = "${PROJECT_ROOT}"  # the repo's folder
TOOLS = ("system_python", "system_cuda", "system_cc", "system_cxx")  # keys of a recipe
_ELSEWHERE = "file:///${ENVSOLVE_LOCAL}"
_CODE = ("patches", "patched", "jit", "jit_files", "lines")  # keys whose text must stay exact
_URL = re.compile(r"""\b(?:https?|ssh|ftp|file)://(?:[^\s/]*@)?[^\s"<>]*[^\s"'<>;,)]""", re.I)
_CONDA_TOKEN = re.compile(r"^(\w+://[^/]*(?:/conda|/api/repo|/repo)?)/t/[^/]+")
_SWITCHES = re.compile(r"(&?\w+=(true|false|0|1))+")  # as in ?raw=true

Secrets = dict[str, str]  # the whole address, by its public form


def _readdressed(text: str, change: Callable[[str], str]) -> str:
    """Change the address of each URL, with its query. A git URL's `@ref` and a fragment stay."""

    def changed(url: re.Match[str]) -> str:
        rest, mark, fragment = url[0].partition("#")
        place, asks, query = rest.partition("?")
        scheme, _, remainder = place.partition("://")
        host, slash, path = remainder.partition("/")
        path, at, ref = path.partition("@")
        place, asks, query = change(f"{scheme}://{host}{slash}{path}{asks}{query}").partition("?")
        return place + at + ref + asks + query + mark + fragment

    return _URL.sub(changed, text) if "://" in text else text


def without_user(text: str) -> str:
    """Drop the user and password of each http URL in `text`."""
    return re.sub(r"(https?://)[^/\s]*@", r"\1", text)


def redacted(text: str) -> str:
    """Drop the user, password, conda token and secret query of each http URL in `text`."""
    text = re.sub(r"(https?://[^/\s]+)/t/[^/\s]+(?=/)", r"\1", without_user(text))
    return re.sub(r"[?&](?:\w*token|\w*key|sig\w*|password)=[^&#\s]*", "", text, flags=re.I)


def without_login(address: str) -> str:
    """Drop a URL's user, password, conda token and query. ssh keeps the user `git`."""
    place, _, query = address.partition("?")
    place = re.sub(r"(?<=://)[^/]*@", "", place)
    if address.startswith("ssh://git@"):
        place = place.replace("://", "://git@", 1)
    place = _CONDA_TOKEN.sub(r"\1", place)
    return f"{place}?{query}" if _SWITCHES.fullmatch(query) else place


def _without_folder(address: str, repo: Path) -> str:
    if address.startswith("file:///${"):
        return address
    top = repo.as_uri()
    if unquote(f"{address}/").startswith(unquote(f"{top}/")):
        below = address.split("/")[top.count("/") + 1 :]
        return "/".join([f"file:///{ROOT}", *below])
    folder, _, name = address.rstrip("/").rpartition("/")
    return f"{_ELSEWHERE}/{hashlib.sha256(folder.encode()).hexdigest()[:8]}/{name}"


def hide(text: str, repo: Path, secrets: Secrets) -> str:
    """Put each URL of `text` in its public form, and add what that takes out to `secrets`."""

    def public(address: str) -> str:
        local = address.startswith("file:")
        shown = _without_folder(address, repo) if local else without_login(address)
        if shown != address and ROOT not in shown:
            secrets[shown] = address
        return shown

    return _readdressed(text, public)


def reveal(text: str, repo: Path, secrets: Secrets) -> str:
    """Undo `hide`."""

    def whole(address: str) -> str:
        address = address.replace(f"file:///{ROOT}", repo.as_uri())
        return secrets.get(address, address)

    return _readdressed(text, whole) if secrets or ROOT in text else text


def same_anywhere(text: str) -> str:
    """Return a form of `text` that its whole and its public URLs share."""

    def bare(address: str) -> str:
        if address.startswith("file:"):
            return "file:" + address.rstrip("/").rpartition("/")[2]
        return without_login(address)

    return _readdressed(text, bare)


def each_text(value: object, change: Callable[[str], str]) -> object:
    """Change each string of decoded JSON, but for those that hold code."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list | tuple):
        return [each_text(item, change) for item in value]
    if isinstance(value, dict):
        return {k: v if k in _CODE else each_text(v, change) for k, v in value.items()}
    return value


def read(folder: Path) -> Secrets:
    path = folder / FILE
    try:
        stored = json.loads(path.read_text(encoding="utf-8-sig"))
        return {str(shown): str(address) for shown, address in stored.items()}
    except OSError:  # there is none, or it is another user's, whose environment still serves
        return {}
    except (ValueError, AttributeError):
        raise InputError(
            f"{path} is damaged",
            "Delete it, and give `envsolve add` the URLs with their logins again.",
        ) from None


def revealed_plan(plan: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Put this machine's logins and paths into the decoded envsolve.json of `folder`."""
    repo, secrets = (folder / plan["repo"]).resolve(), read(folder)
    whole = dict(plan)
    if secrets or ROOT in json.dumps(plan):  # seldom, and the walk is slow
        whole = cast(dict[str, Any], each_text(plan, lambda text: reveal(text, repo, secrets)))
    recipe = whole["recipe"] = dict(whole["recipe"])
    for key in TOOLS:
        tool = recipe.get(key, "")
        if tool.startswith(HOME):
            recipe[key] = str(Path.home()) + tool[len(HOME) :]
        elif tool.startswith(ROOT):
            recipe[key] = str(repo) + tool[len(ROOT) :]
    return whole


def read_lock(path: Path, repo: Path) -> str:
    return reveal(path.read_text(encoding="utf-8-sig"), repo, read(path.parent))


def require_local_files(added: Iterable[str]) -> None:
    """Fail for a package that was added from a folder of another machine."""
    for line in added:
        if _ELSEWHERE in line:
            name = line.partition("@")[0].strip()
            raise EnvsolveError(
                f"{name} was added from a path on another machine. Say where it is here, with "
                f"`envsolve add '{name} @ PATH'`, or take its line out of added.txt."
            )
