"""URLs that name a git repo: `git+https://host/repo.git@ref#subdirectory=folder`."""

import re
from typing import NamedTuple
from urllib.parse import parse_qs, unquote


class GitUrl(NamedTuple):
    remote: str
    ref: str = ""
    folder: str = "."  # the package's, inside the repo

    def __str__(self) -> str:
        url = f"git+{self.remote}@{self.ref}" if self.ref else f"git+{self.remote}"
        return url if self.folder == "." else f"{url}#subdirectory={self.folder}"


def split(url: str) -> GitUrl:
    address, _, fragment = url.removeprefix("git+").partition("#")
    parts = re.fullmatch(r"((?:\w+://[^/]*|[^/:@]+@[^/:]+:)?[^@]*)(?:@(.*))?", address, re.DOTALL)
    assert parts  # it matches any text
    folder = parse_qs(fragment).get("subdirectory", ["."])[0].strip("/")
    return GitUrl(parts[1], unquote(parts[2] or ""), folder or ".")


def with_ref(url: str, ref: str) -> str:
    return str(split(url)._replace(ref=ref))


def tagged_version(url: str) -> str:
    """Return the release that the URL's ref names, as `v0.17.1` does; empty for any other ref."""
    pattern = r"(?i)(?:v|release[-_/]?)?(\d+(?:\.\d+)+(?:\.?(?:rc|post)\d+)?)"
    found = re.fullmatch(pattern, split(url).ref)
    return found[1] if found else ""


def names_commit(url: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-fA-F]{7,40}", split(url).ref))


def same_repo(url: str, other: str) -> bool:
    """Compare by owner and name, whatever the protocol."""

    def path(text: str) -> list[str]:
        return re.split("[/:]", split(text).remote.lower().rstrip("/").removesuffix(".git"))[-2:]

    return url.startswith("git+") and bool(other) and path(url) == path(other)
