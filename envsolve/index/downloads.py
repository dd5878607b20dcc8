"""Downloading archives into the user's cache."""

import hashlib
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from envsolve.model.errors import EnvsolveError
from envsolve.model.private import redacted
from envsolve.probe.files import user_cache


def cache_folder() -> Path:
    """Return the folder of downloaded archives and checked-out commits, making it first."""
    folder = user_cache() / "sources"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def local_path(place: str) -> Path | None:
    """Return the path that a `file:` URL or a plain path names; None for any other URL."""
    if place.startswith("file:"):
        from urllib.request import url2pathname  # slow to import

        return Path(url2pathname(urlsplit(place).path))
    return None if "://" in place else Path(place)


def download(url: str, sha256: str, pip: Mapping[str, str]) -> Path:
    """Return the archive's path in the cache, in a folder that is named for its hash.

    `pip` is pip's configuration. With a hash, a copy in one of its `find-links` folders serves.
    """
    name = re.sub(r"[^\w.+!-]", "_", unquote(urlsplit(url).path).rpartition("/")[2])
    cache = cache_folder()
    if sha256:
        if (cache / sha256 / name).exists():
            return cache / sha256 / name
        folders = filter(None, map(local_path, pip.get("find-links", "").split()))
        copies = (folder / name for folder in folders if (folder / name).exists())
        url = next((copy.absolute().as_uri() for copy in copies), url)
    with tempfile.TemporaryDirectory(prefix=".fetch-", dir=cache) as scratch:
        draft, digest = Path(scratch, name), hashlib.sha256()
        with draft.open("wb") as file:
            for block in _blocks(url, pip):
                digest.update(block)
                file.write(block)
        if sha256 and digest.hexdigest() != sha256:
            raise EnvsolveError(f"{redacted(url)} is not the planned file: its hash differs.")
        target = cache / digest.hexdigest() / name
        target.parent.mkdir(exist_ok=True)
        draft.replace(target)
    return target


def _blocks(url: str, pip: Mapping[str, str]) -> Iterator[bytes]:
    if path := local_path(url):
        try:
            with path.open("rb") as file:
                yield from iter(lambda: file.read(1 << 20), b"")
        except OSError as error:
            raise EnvsolveError(f"cannot read {path}: {error.strerror}") from None
    else:
        from envsolve.index import http  # a setup that downloads nothing does without requests

        with http.Client(pip).get(url, http.UNCOMPRESSED) as response:
            yield from http.blocks(response)


def top_folder(folder: Path) -> Path:
    """Return the project's root in an unpacked archive."""
    top = [path for path in folder.iterdir() if path.name != "__MACOSX"]
    return top[0] if len(top) == 1 and top[0].is_dir() else folder
