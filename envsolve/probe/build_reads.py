"""Notes the variables and files that a build's own Python code reads.

It is copied into the environment, and is imported only by the builds that setup runs. No system
call shows that a variable was read, and the tracer leaves Python's many `stat` calls to this.
"""

import json
import os
import stat
import sys
from typing import Any, List, Set, Tuple

_NOTES, _ROOT = os.environ["ENVSOLVE_NOTES"], os.path.join(os.environ["ENVSOLVE_ROOT"], "")
_UNTRACED = "ENVSOLVE_TRACED" not in os.environ
_PLUMBING = ("os", "collections.abc", "_collections_abc", "posixpath", "ntpath", __name__)
_noted: Set[Tuple[str, str]] = set()
_listed: List[str] = []  # the names that a copy of all variables has yet to ask for


def _note(kind: str, value: str, more: object = None) -> None:
    if (kind, value) not in _noted:
        _noted.add((kind, value))
        with open(_NOTES, "ab") as file:
            file.write(json.dumps([kind, value, more]).encode() + b"\n")


def _is_own(path: str) -> bool:
    """The environment may lie inside the repo, and a dependency's source inside the environment."""
    prefix = os.path.join(sys.prefix, "")
    installed = path.startswith(prefix) and not _ROOT.startswith(prefix)
    return path.startswith(_ROOT) and not installed and not _is_local(path[len(_ROOT) :])


def _is_local(name: str) -> bool:
    return ".envsolve" in name or ".git" in name.split(os.sep)


def _own_caller() -> str:
    """The file of the sources that is asking, if it is one of them."""
    frame: Any = sys._getframe(1)
    while frame and frame.f_globals.get("__name__") in _PLUMBING:
        frame = frame.f_back
    file = frame and frame.f_globals.get("__file__")  # pip's build runs setup.py from a string
    return os.path.abspath(file) if file and _is_own(os.path.abspath(file)) else ""


def _watch_variables() -> None:
    kind: Any = type(os.environ)
    get, names = kind.__getitem__, kind.__iter__

    def getitem(environ: Any, name: Any) -> Any:
        if _listed and _listed[-1] == name:
            _listed.pop()
        elif _own_caller():
            _note("variable", os.fsdecode(name))
        return get(environ, name)

    def iterate(environ: Any) -> Any:
        _listed[:] = reversed(list(names(environ)))
        script = _own_caller()
        if script:  # it may look up any name that it spells in its copy
            _note("script", script)
        return names(environ)

    kind.__getitem__, kind.__iter__ = getitem, iterate


class _Stat:
    """Stands for os.stat. It is no function, which a class of pathlib's would make a method."""

    def __init__(self) -> None:
        self._stat = os.stat
        for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            supported.update([self] if self._stat in supported else [])

    def __call__(self, path: Any, *more: Any, **named: Any) -> Any:
        by_handle = isinstance(path, int) or named.get("dir_fd")
        whole = "" if by_handle else os.path.abspath(os.fsdecode(path))
        try:
            status = self._stat(path, *more, **named)
        except FileNotFoundError:
            if _is_own(whole):
                _note("ask", whole, False)
            raise
        if _is_own(whole) and stat.S_ISREG(status.st_mode):
            _note("ask", whole, True)
        return status


def _watch_files(event: str, arguments: Tuple[Any, ...]) -> None:
    if event in ("open", "os.listdir", "os.scandir") and not isinstance(arguments[0], int):
        path = os.path.abspath(os.fsdecode(arguments[0] or "."))
        if _is_own(path) and event != "open":
            _note("list", path)
        elif _is_own(path) and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            _note("read", path)


_watch_variables()
os.stat = _Stat()
if _UNTRACED and hasattr(sys, "addaudithook"):
    sys.addaudithook(_watch_files)
