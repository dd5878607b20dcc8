"""Requirements that name a git repo: `git+https://host/repo.git@ref#subdirectory=folder`."""

import re

from envsolve.index.sources import split_git

_VERSION = re.compile(r"(?i)(?:v|release[-_/]?)?(\d+(?:\.\d+)+(?:\.?(?:rc|post)\d+)?)")


def with_ref(url: str, ref: str) -> str:
    remote, _, folder = split_git(url)
    return f"git+{remote}" + (ref and f"@{ref}") + (f"#subdirectory={folder}" * (folder != "."))


def version_of(ref: str) -> str:
    """The release that a tag such as `v0.17.1` names; empty for any other ref."""
    found = _VERSION.fullmatch(ref)
    return found[1] if found else ""


def is_commit(ref: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-fA-F]{7,40}", ref))


def same_repo(url: str, other: str) -> bool:
    """By owner and name, so whatever the protocol."""

    def path(text: str) -> list[str]:
        return re.split("[/:]", split_git(text)[0].lower().rstrip("/").removesuffix(".git"))[-2:]

    return url.startswith("git+") and bool(other) and path(url) == path(other)
