"""pip's configuration, as pip itself reads it."""

import ast
import contextlib
import os
import re
import sys
from collections.abc import Iterator, Mapping

from envsolve.model import programs
from envsolve.model.errors import InputError

PYPI = "https://pypi.org/simple"
HINT = "Correct it, or name an index with --index-url or PIP_INDEX_URL."
_held: list[dict[str, str]] = []


def pip_settings(
    python: object = sys.executable, env: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Return what `pip install` would take for each option that the user has set."""
    if _held and (python, env) == (sys.executable, None):
        return dict(_held[-1])
    done = programs.capture([python, "-m", "pip", "config", "list"], env=env)
    if done.code:  # pip's own words may quote a password
        raise InputError("pip cannot read its configuration; `pip config list` says why.", HINT)
    return {
        key: ast.literal_eval(value)
        for section in ("global", "install", ":env:")
        for key, value in re.findall(rf"^{section}\.([\w-]+)=(.+?)\r?$", done.stdout, re.MULTILINE)
    }


@contextlib.contextmanager
def asked_once() -> Iterator[None]:
    """Have `pip_settings` keep its answer meanwhile, as pip takes a third of a second to start."""
    _held.append(pip_settings())
    try:
        yield
    finally:
        _held.pop()


def uv_variables(pip: Mapping[str, str], *, main_index_only: bool) -> dict[str, str]:
    """Return pip's settings, which uv does not read, as its variables.

    Further indexes and folders may hold another build of the same version.
    """
    values = {
        "UV_INDEX_URL": pip.get("index-url", ""),
        "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
        "SSL_CERT_FILE": os.path.expanduser(pip.get("cert", "")),
    }
    if not main_index_only:
        extra = [url for url in pip.get("extra-index-url", "").split() if url.startswith("http")]
        links = [x for x in pip.get("find-links", "").split() if "://" in x or os.path.isdir(x)]
        values |= {"UV_EXTRA_INDEX_URL": " ".join(extra), "UV_FIND_LINKS": ",".join(links)}
    return {name: value.strip() for name, value in values.items() if value}
