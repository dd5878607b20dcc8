"""What each Python of an environment does as it starts.

It is copied into site-packages. It keeps a copy of a repo from running the original's code, tells
`clean` and `--recreate` that a job is running, keeps walks of the repo out of the environment, and
calls the probe in a trial or after an error.
"""

import os
import sys

TYPE_CHECKING = False  # importing typing would slow every start of Python
if TYPE_CHECKING:
    from typing import Any, List

_STATE = os.path.join(sys.prefix, "envsolve")
_WRITTEN = ".envsolve"


def _lines(*path: str) -> "List[str]":
    try:
        with open(os.path.join(*path), "rb") as file:
            return os.fsdecode(file.read()).splitlines()
    except OSError:
        return []


def _differ(first: str, second: str) -> bool:
    try:
        return not os.path.samefile(first, second)
    except OSError:
        return True


def _stop(text: str) -> None:
    sys.stderr.write(f"error: {text} In this repo, run `envsolve install --recreate`.\n")
    sys.stderr.flush()
    os._exit(1)


def _check_place(script: str) -> None:
    """A copied environment's Python and scripts still name the original's folders."""
    for prefix in (sys.prefix, os.path.dirname(os.path.dirname(script))):
        for home in _lines(prefix, "envsolve", "home")[:1]:
            if _differ(home, prefix):
                _stop(f"the environment at {prefix} was made at {home}, and does not work here.")


def _check_repo(folder: str) -> None:
    """The .prefix file of a copied repo still names the original's written folder."""
    while not os.path.isdir(os.path.join(folder, _WRITTEN)):
        if folder == os.path.dirname(folder):
            return
        folder = os.path.dirname(folder)
    out = os.path.join(folder, _WRITTEN)
    for original in _lines(out, ".prefix")[1:2]:
        if _differ(original, out) and os.path.isdir(os.path.join(_STATE, "users")):
            for name in os.listdir(os.path.join(_STATE, "users")):
                is_linked = _lines(_STATE, "users", name) == [original, "linked"]
                if is_linked and os.path.isdir(original):
                    repo = os.path.dirname(original)
                    _stop(f"{folder} is a copy of {repo}, whose code this environment would run.")


def _hold() -> None:
    try:
        held = os.open(os.path.join(_STATE, "in-use"), os.O_RDONLY)
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(held, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        pass


class _Entries:
    """What os.scandir returns, for entries that have been read."""

    def __init__(self, entries: "List[Any]") -> None:
        self._rest = iter(entries)

    def __next__(self) -> "Any":
        return next(self._rest)

    def __enter__(self) -> "_Entries":
        return self

    def close(self, *error: object) -> None:
        self._rest = iter(())

    __iter__, __exit__ = __enter__, close


class _Listing:
    """os.listdir or os.scandir, less the written folder.

    A script that copies its repo beside its results, or builds every .pyx that it finds, would take
    the environment along. Like the function that it stands for, this is no method in a class.
    """

    def __init__(self, name: str) -> None:
        self.__name__, self.__module__, self.__wrapped__ = name, "os", getattr(os, name)
        if self.__wrapped__ in os.supports_fd:
            os.supports_fd.add(self)

    def __call__(self, path: "Any" = None) -> "Any":
        found = self.__wrapped__(path)
        folder = path or "."
        if isinstance(folder, int) or not os.access(f"{os.fsdecode(folder)}/{_WRITTEN}", os.F_OK):
            return found
        kept = [each for each in found if os.fsdecode(getattr(each, "name", each)) != _WRITTEN]
        return kept if isinstance(found, list) else _Entries(kept)

    def __reduce__(self) -> str:
        return self.__name__


def _probe(module: str) -> "Any":
    """Under the name that launch.py gives it."""
    if "_envsolve_probe" not in sys.modules:
        sys.modules["_envsolve_probe"] = type(sys)("_envsolve_probe")
        sys.modules["_envsolve_probe"].__path__ = [os.path.join(_STATE, "probe")]
    return __import__(f"_envsolve_probe.{module}", fromlist=["_"])


def _watch_errors() -> None:
    before = sys.excepthook

    def on_error(kind: "Any", error: BaseException, trace: "Any") -> None:
        before(kind, error, trace)
        if isinstance(error, Exception):
            _probe("deaths").note(error, _STATE)

    sys.excepthook = on_error


def _start() -> None:
    script = "".join(getattr(sys, "argv", [])[:1])
    try:
        script = os.path.abspath(script) if os.path.isfile(script) else ""
        own = script and not script.startswith(os.path.join(sys.prefix, ""))
        _check_place(script)
        _check_repo(os.path.dirname(script) if own else os.getcwd())
    except FileNotFoundError:  # the working folder is gone
        pass
    _hold()
    os.listdir, os.scandir = _Listing("listdir"), _Listing("scandir")
    # The repo may have one on the path, and pip and uv are neither confined nor builds.
    started = {"ENVSOLVE_RUNNER", "ENVSOLVE_CONFINED", "ENVSOLVE_ROOT"}.intersection(os.environ)
    if started == {"ENVSOLVE_RUNNER"}:
        sys.modules.setdefault("sitecustomize", type(sys)("sitecustomize"))
    if "ENVSOLVE_TRIAL" in os.environ:
        _probe("trial.hooks").start()
    elif not started:
        _watch_errors()


_start()
