"""Describing an error that a script raised. Python gives some facts in its words alone."""

import ast
import os
import re
import sys
import traceback
from typing import List, NamedTuple, Optional

from .files import message_of
from .own_code import text_of

_NO_NAME = (
    re.compile(r"cannot import name '(?P<name>\w+)'(?: from [\w ]*'(?P<module>[\w.]+)')?"),
    re.compile(r"module '(?P<module>[\w.]+)' has no attribute '(?P<name>\w+)'"),
)
_PRINTED = re.compile(
    r'File "(?P<file>.*)", line (?P<line>\d+), in \w+\n(?:    .*\n)*'
    r"(?P<detail>ModuleNotFoundError: No module named '(?P<module>[\w.]+)')\s*\Z"
)
_WEIGHTS = re.compile(r"\.(pth?|pkl|ckpt|safetensors|npz|tar)$")
_KEYWORD = re.compile(r"unexpected keyword argument '(\w+)'|'(\w+)' is an invalid keyword")


class Problem(NamedTuple):
    """Its fields are among those of model/failures.py."""

    kind: str
    detail: str
    module: str = ""
    name: str = ""
    file: str = ""
    line: int = 0
    traceback: str = ""
    fatal: bool = True


def refused_keyword(message: str) -> str:
    """The keyword that a function does not take, if that is what the message says."""
    found = _KEYWORD.search(message)
    return found[1] or found[2] if found else ""


def chain(error: BaseException) -> List[BaseException]:
    """The error, then each one that led to it. A fallback that wants weights has got its code."""
    errors = [error]
    while len(errors) < 20 and not _WEIGHTS.search(str(getattr(errors[-1], "filename", ""))):
        cause = errors[-1].__cause__ or errors[-1].__context__
        if cause is None:
            break
        errors.append(cause)
    return errors


def frames(error: BaseException) -> List[traceback.FrameSummary]:
    """Without those of the import system and of this package."""
    ours = (os.path.dirname(__file__) + os.sep, "<frozen importlib")
    found = traceback.extract_tb(error.__traceback__)
    return [frame for frame in found if not frame.filename.startswith(ours)]


def describe(error: BaseException) -> Problem:
    """A missing module or name counts for more than the error that it was turned into."""
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    for cause in [*chain(error), error]:
        where = [f for f in frames(cause) if f.name not in ("__getattr__", "import_module")]
        where = [frame for frame in where if not _is_in_stdlib(frame.filename)] or where
        file, line = (_source(where[-1].filename), where[-1].lineno) if where else ("", 0)
        first = "".join(message_of(cause).strip().splitlines()[:1])
        detail = f"{type(cause).__name__}: {first}"[:500]
        found = Problem("error", detail, file=file, line=line or 0, traceback=text[-8000:])
        if isinstance(cause, SyntaxError) and os.path.isfile(cause.filename or ""):
            found = found._replace(file=str(cause.filename), line=cause.lineno or 0)
        if isinstance(cause, ModuleNotFoundError) and cause.name:
            return found._replace(kind="missing-module", module=cause.name)
        if type(cause) is NameError and _unimported(first, file):
            return found._replace(kind="missing-module", module=_unimported(first, file))
        if isinstance(cause, (ImportError, AttributeError)):
            for match in filter(None, (pattern.search(first) for pattern in _NO_NAME)):
                module = match.group("module") or getattr(cause, "name", None) or ""
                return found._replace(kind="missing-name", module=module, name=match.group("name"))
    return found


def _unimported(message: str, file: str) -> str:
    """The absent module whose import, in a `try` at the file's top, would have given the name."""
    name = "".join(re.findall(r"'(\w+)'", message)[:1])
    try:
        tried = [node.body for node in ast.parse(text_of(file)).body if isinstance(node, ast.Try)]
    except (SyntaxError, ValueError):
        return ""
    for node in (node for body in tried for node in body):
        for alias in node.names if isinstance(node, (ast.Import, ast.ImportFrom)) else ():
            module = getattr(node, "module", None) or alias.name
            is_it = (alias.asname or alias.name.partition(".")[0]) == name
            if is_it and not getattr(node, "level", 0) and module not in sys.modules:
                return module
    return ""


def _is_in_stdlib(file: str) -> bool:
    """An error inside the standard library is its caller's."""
    inside = file.startswith((os.path.dirname(os.__file__) + os.sep, "<frozen "))
    return inside and "-packages" not in file


def _source(file: str) -> str:
    """Code that Cython compiled names its file from the folder that holds its package."""
    paths = (os.path.join(folder, file) for folder in sys.path)
    return next(filter(os.path.isfile, paths), file)


def last_words(log: str) -> Optional[Problem]:
    """The missing module of a script that catches every error, prints it and ends."""
    match = _PRINTED.search(log)
    if not match:
        return None
    found = Problem("missing-module", match["detail"], match["module"], traceback=log)
    return found._replace(file=match["file"], line=int(match["line"]))


def lines_to(frame: traceback.FrameSummary) -> str:
    """Its line, and the two before it."""
    return "\n".join(text_of(frame.filename).splitlines()[: frame.lineno][-3:])
