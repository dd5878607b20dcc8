"""Telling which absent files the script wants, and where their stand-ins lie."""

import ast
import contextlib
import dis
import functools
import itertools
import os
import re
import sys
import types
from os.path import isdir, lexists  # as they are before `folders` hooks them
from typing import Any, Iterator, List, Optional, Set

from ...arguments import STAND_IN
from ...own_code import text_of
from .. import run

NAME = re.compile(r"(?<!\d)0000\d\d(?!\d)|(?<!\d)00[01]\d{3}(?!\d)")  # of what was invented
_NOT_DATA = re.compile(
    r"\.(pyc?|pyx|so|cu|cpp|h|sh|ya?ml|cfg|ini|toml|gin|log|lock|ttf|mo|md|zip|t?gz)$"
    r"|(?<!\.pth)(?<!\.pt)\.tar$|/<[^/]*>$|^/(proc|sys|dev|etc|usr|run)/|-packages/|__pycache__|/\.(git|config)(/|$)"
)
_READERS = re.compile(
    r"data|PIL|image|coco|lvis|npyio|[/_\\]io\b|fileio|blobfile|fsspec|ply|mesh|audio|sound"
)
_KEY = re.compile(r"""\[['"](\w{1,30})['"]\]""")
_CALLING = re.compile("CALL|PRECALL|EXTENDED")
_listdir, _makedirs, _mkdir = os.listdir, os.makedirs, os.mkdir
INPUTS: Set[str] = set()  # the absent paths that options name as data
_truthful: List[bool] = []
_invented: Set[str] = set()  # the absent folders that hold stand-ins


def of(value: Any) -> str:
    """The full path that an argument names; nothing if it is no path."""
    value = getattr(value, "invented_path", value)
    if isinstance(value, (str, bytes, os.PathLike)):
        text = os.fsdecode(value[:4096] if isinstance(value, bytes) else value)
        if text and "://" not in text and "\n" not in text and "\0" not in text:
            return os.path.abspath(text)
    return ""


def shown(path: Any) -> str:
    full, repo = of(path), run.OWN.repo + os.sep
    return (full[len(repo) :] if full.startswith(repo) else full).replace(STAND_IN + "/", "")


def scratch(name: str) -> str:
    """A path in this run's own folder."""
    path = os.path.join(run.FOLDER, f"files-{run.SETTINGS['run']}", name.lstrip("/"))
    folder, missing = os.path.dirname(path), []
    while not lexists(folder):
        missing.append(folder)
        folder = os.path.dirname(folder)
    for folder in reversed(missing):
        _mkdir(folder)
    return path


def _aside(path: str) -> str:
    return os.path.join(run.SETTINGS["aside"], path.lstrip("/"))


def to_read(value: Any) -> Any:
    """What was written aside is read from there."""
    path = of(value)
    return _aside(path) if path and lexists(_aside(path)) and not isdir(path) else value


def to_write(path: str, *, aside: bool = False, is_file: bool = True) -> str:
    """The authors' /data, or a disk that is read-only here, has a scratch folder in its place."""
    top = os.path.join(os.sep, path.split(os.sep)[1])
    if (aside or not lexists(top)) and not path.startswith(run.SETTINGS["aside"]):
        _makedirs(os.path.dirname(_aside(path)), exist_ok=True)
        return _aside(path)
    if not lexists(path):
        run.note("made", path=path)
        if is_invented(path):
            _makedirs(os.path.dirname(path), exist_ok=True)
        elif is_file and not lexists(os.path.dirname(path)) and run.own_frame():
            run.stand_in("folder", f"the folder {shown(os.path.dirname(path))}")
            _makedirs(os.path.dirname(path), exist_ok=True)
    return path


def is_invented(path: str) -> bool:
    return any((path + os.sep).startswith(folder + os.sep) for folder in _invented)


def is_empty(folder: str) -> bool:
    """Repos keep a data folder in git by a note or a hidden file."""
    names = _listdir(folder) if isdir(folder) else []
    is_code = sum(name.endswith(".py") for name in names) > 1 or "__init__.py" in names
    notes = [name[0] == "." or re.search(r"(?i)readme|\.(md|sh|py)$", name) for name in names]
    return all(notes) and not is_code


def invent(path: str, what: str) -> None:
    """Report a stand-in for the outermost absent folder of the path."""
    while not lexists(os.path.dirname(path)) and not os.path.dirname(path).endswith(STAND_IN):
        path = os.path.dirname(path)
    if NAME.search(os.path.basename(path)):
        path = os.path.dirname(path)
    if path != run.OWN.repo:
        _invented.add(path)
    run.mark("invented")
    run.note("absent", path=path)
    if what:
        run.stand_in("data", f"{what} in {shown(path) or '.'}")


@contextlib.contextmanager
def truthfully() -> Iterator[None]:
    """Nothing is invented in the block."""
    _truthful.append(True)
    try:
        yield
    finally:
        _truthful.pop()


def asker(path: str) -> Optional[types.FrameType]:
    """The repo's frame that asks for the path, itself or through a library that reads data."""
    is_scratch = path.startswith((run.FOLDER, run.SETTINGS["aside"], os.path.join(sys.prefix, "")))
    if not path or _truthful or is_scratch or _NOT_DATA.search(path):
        return None
    libraries = []
    for frame in run.callers():
        file = frame.f_code.co_filename
        if run.is_own(frame):
            break
        if file.startswith("<frozen importlib"):
            return None
        if "-packages" in file:
            libraries.append(frame)
    else:
        return None
    if not libraries or is_invented(path) or STAND_IN in path:
        return frame
    reads = _READERS.search(libraries[0].f_code.co_filename.rpartition("-packages")[2])
    return frame if reads and _was_handed(libraries[-1], path) else None


def _was_handed(library: types.FrameType, path: str) -> bool:
    values = [value for value in library.f_locals.values() if isinstance(value, (str, os.PathLike))]
    given = [of(each) for value in values for each in (value, os.path.expanduser(value))]
    given = [each for each in given if each and not run.OWN.repo.startswith(each)]
    return any(path.startswith(each) for each in given)


def wanted(value: Any) -> Optional[types.FrameType]:
    """The frame that wants to read it, if it is absent."""
    path = of(value)
    return asker(path) if path and not lexists(to_read(path)) else None


def statement(frame: types.FrameType) -> str:
    return "".join(text_of(frame.f_code.co_filename).splitlines()[frame.f_lineno - 1 :][:1])


def function(frame: types.FrameType) -> str:
    """The text of the frame's function, from its current line on and then from its start."""
    lines = text_of(frame.f_code.co_filename).splitlines()
    numbers = [line for _, line in dis.findlinestarts(frame.f_code) if line]
    now = frame.f_lineno - 1
    return "\n".join([*lines[now : max(numbers)], *lines[frame.f_code.co_firstlineno - 1 : now]])


def steps(frame: types.FrameType) -> List[ast.stmt]:
    """The statements around the frame's line, the outermost first."""
    return [node for node, _ in run.OWN.steps_to(frame.f_code.co_filename, frame.f_lineno)]


def instructions(frame: types.FrameType) -> List[dis.Instruction]:
    """The one that the frame is at, and those after it."""
    return [step for step in dis.get_instructions(frame.f_code) if step.offset >= frame.f_lasti]


def unpacked(frame: types.FrameType) -> List[str]:
    """The names into which the frame unpacks a value: now, or once its call returns."""
    later = instructions(frame)
    later = later[1:] if later and later[0].opname != "UNPACK_SEQUENCE" else later
    later = list(itertools.dropwhile(lambda step: _CALLING.match(step.opname), later))
    if not later or later[0].opname != "UNPACK_SEQUENCE":
        return []
    count = later[0].argval
    names: List[str] = []
    for step in later[1 : 3 * count]:
        if step.opname.startswith("STORE_"):  # from Python 3.13 one step may hold two names
            names += step.argval if isinstance(step.argval, tuple) else [step.argval or ""]
    return [*names, *[""] * count][:count]


@functools.lru_cache(maxsize=None)
def keys(file: str) -> List[str]:
    """The words that the file's code looks up, as in `batch["image"]`."""
    return _KEY.findall(text_of(file))


def index(path: str) -> int:
    """The number in an invented name, so that files differ and pairs of them agree."""
    return int("".join(re.findall(r"\d", os.path.basename(path))[-6:]) or 0)


def names(suffix: str = "") -> List[str]:
    return [f"{number:06d}{suffix}" for number in range(count())]


def count() -> int:
    return int(run.guess("count", [32, 4, 400]))
