"""Whether the error that stopped a script shows that it cannot run.

Absent data and made-up arguments raise errors of every kind. So an error counts only if its kind
cannot come from them, or if the code that raised it depends on neither.
"""

import argparse
import ast
import builtins
import re
import sys
import traceback
import types
from typing import Any, Dict, List

from . import faults, notebook
from .arguments import Arguments
from .confinement import withheld
from .faults import Problem
from .files import message_of
from .own_code import OwnCode, text_of
from .resuming import SINGLE, Position, positions_of

_HAS_INPUT = re.compile(
    r"open\(|load|read|glob|listdir|scandir|walk\(|exists|is_?file|is_?dir|argv|environ|getenv"
    r"|input\(|cuda|gpu|device|distributed|dataset|pretrained|click|fire|hydra|absl|tyro|wandb",
    re.IGNORECASE,
)
_ARGUMENT_COUNT = re.compile(
    r"missing \d+ required \S+ argument|takes .* positional arguments? but"
)
BROKEN_LIBRARY = re.compile(
    r"cannot open shared object|undefined symbol|GLIBC(XX)?_|Could not find module .*\.dll"
    r"|Error building extension|no kernel image|Ninja is required|binary incompatibility"
    r"|Numpy is not available|Couldn't load custom C\+\+ ops|[Nn]ot compiled with (GPU|CUDA)"
)
_NOT_INSTALLED = re.compile(
    r"(?!.*(cuda|gpu|nvidia|data))"
    r".*(find (the |an? )?(installation|executable)|is not installed|please install|pip3? install)",
    re.IGNORECASE,
)
_VERSION = re.compile(r"__version__|version_info")


class Blame:
    def __init__(self, own: OwnCode, entry: str, arguments: Arguments) -> None:
        self._own, self._entry, self._arguments = own, entry, arguments

    def is_fault(self, error: BaseException, found: Problem, *, first: bool) -> bool:
        """`found` describes the error. After the `first` stop, variables may be unset or stale."""
        positions = positions_of(error)
        own = [p for p in positions if self._own.holds(p[0].f_code.co_filename)]
        text = " ".join(map(message_of, faults.chain(error)))
        if any(word in text for word in self._arguments.made_up):
            return False
        if found.kind != "error":
            return self._is_really_missing(found, sure=first and self._arguments.complete)
        if BROKEN_LIBRARY.search(text) or self._is_in_plain_import(positions, first=first):
            return True
        if first and _NOT_INSTALLED.match(message_of(error)):
            return True
        if any(isinstance(cause, (ImportError, SyntaxError)) for cause in faults.chain(error)):
            return self._is_of_code(error)
        if not own:
            return first
        if self._is_in_the_line(error, own[-1], first=first):
            return True
        files = {self._entry, *self._own.loaded()}
        has_input = any(_HAS_INPUT.search(text_of(file)) for file in files)
        return first and self._arguments.complete and not (has_input or withheld())

    def depends_on_stand_in(self, error: BaseException) -> bool:
        """Whether a made-up argument chose a branch on the way to the error."""
        for frame, line in positions_of(error):
            file = frame.f_code.co_filename
            for node, _ in self._own.steps_to(file, line) if self._own.holds(file) else ():
                words = re.findall(r"\w+", ast.dump(node.test)) if isinstance(node, ast.If) else ()
                if self._arguments.invented.intersection(words):
                    return True
        return False

    def _is_of_code(self, error: BaseException) -> bool:
        """`eval` of a made-up text raises SyntaxError too, and names no file."""
        errors = (cause for cause in faults.chain(error) if isinstance(cause, SyntaxError))
        return not any((cause.filename or "<").startswith("<") for cause in errors)

    def _is_really_missing(self, found: Problem, *, sure: bool) -> bool:
        """A name that was worked out from unsure values may be one that no real run asks for."""
        module, last = found.module, found.name or found.module.rpartition(".")[2]
        if any(word in str(folder) for word in self._arguments.made_up for folder in sys.path):
            return False
        as_file = re.compile(rf"\b{re.escape(last)}\.(py|so)")
        if not found.name and any(map(as_file.search, withheld())):
            return False
        if sure:
            return True
        if not last.isidentifier() or last == "None":
            return False
        is_written = re.search(rf"\b{re.escape(last)}\b", text_of(found.file))
        is_foreign = not found.name and module.partition(".")[0] not in sys.modules
        return bool(is_written) or is_foreign

    def _is_in_plain_import(self, positions: List[Position], *, first: bool) -> bool:
        """Whether it came as a module was imported that has nothing to do with the arguments."""
        starts = [n for n, (frame, _) in enumerate(positions) if _is_import(frame)]
        if not starts:
            return False
        frames = [frame for frame, _ in positions[starts[-1] :]]
        own = [frame for frame in frames if self._own.holds(frame.f_code.co_filename)]
        if not own:
            return True
        values = [v for f in own for v in (*f.f_globals.values(), *f.f_locals.values())]
        if any(issubclass(type(value), argparse.Namespace) for value in values):
            return False
        texts = " ".join(text_of(frame.f_code.co_filename) for frame in own)
        if first and not self._arguments.parsed:
            return True
        mine = [v for v in values if self._is_from_repo(v, own[0].f_globals["__name__"])]
        return not (_HAS_INPUT.search(texts) or re.search(r"\b(args?|opts?|cfg)\b", texts) or mine)

    def _is_from_repo(self, value: object, but: str) -> bool:
        is_module = type(value) is types.ModuleType
        module: Any = value if is_module else sys.modules.get(type(value).__module__)
        file = getattr(module, "__file__", None)
        return bool(file and module and module.__name__ != but and self._own.holds(file))

    def _is_in_the_line(self, error: BaseException, position: Position, *, first: bool) -> bool:
        """Whether the statement fails whatever the variables hold."""
        frame, line = position
        file = frame.f_code.co_filename
        steps = self._own.steps_to(file, line)
        if not steps:
            return False
        statement, text = steps[-1][0], text_of(file)
        if isinstance(error, (AssertionError, RuntimeError, SystemExit)):
            near = faults.lines_to(traceback.FrameSummary(file, line, "", lookup_line=False))
            if _VERSION.search(near) and (first or isinstance(statement, ast.Assert)):
                return True
        if type(error) is NameError:
            name = "".join(re.findall(r"'(\w+)'", message_of(error))[:1])
            if isinstance(statement, ast.Raise) or is_bound(name, self._own.tree(file)):
                return False
            return (first or "import *" not in text) and not file.endswith(notebook.SUFFIX)
        refused = faults.refused_keyword(message_of(error))
        if isinstance(error, TypeError) and (refused or _ARGUMENT_COUNT.search(message_of(error))):
            nodes = list(ast.walk(statement))
            keywords = [node.arg for node in nodes if isinstance(node, ast.keyword)]
            if refused:
                return refused in keywords
            spread = None in keywords or any(isinstance(node, ast.Starred) for node in nodes)
            # Deeper down, a library may have worked the arguments out from a file that is absent.
            direct = positions_of(error)[-1][0] is frame
            return first and direct and not spread and not self._arguments.invented
        at_top = frame.f_code.co_name == "<module>" and all(map(_is_main_test, steps[:-1]))
        return at_top and _is_constant(statement, frame.f_globals, error)


def _is_import(frame: types.FrameType) -> bool:
    """A statement that is run on its own after a stop is none."""
    is_single = any(code is frame.f_code for code in SINGLE)
    is_module = frame.f_code.co_name == "<module>" and "__spec__" in frame.f_globals
    return is_module and frame.f_globals["__name__"] != "__main__" and not is_single


def _is_main_test(step: Any) -> bool:
    return isinstance(step[0], ast.If) and "'__main__'" in ast.dump(step[0].test)


def is_bound(name: str, tree: ast.AST) -> bool:
    for node in ast.walk(tree):
        stored = isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)
        given = (getattr(node, field, None) for field in ("name", "asname", "arg"))
        tops = (str(word).partition(".")[0] for word in given)
        if (stored and getattr(node, "id", "") == name) or name in tops:
            return True
    return False


def _is_constant(statement: ast.stmt, names: Dict[str, Any], error: BaseException) -> bool:
    """Whether it uses no variable, and no text that could name a file."""
    if isinstance(statement, ast.Raise):
        return not isinstance(error, SystemExit)
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            value = names.get(node.id, builtins if hasattr(builtins, node.id) else None)
            if not isinstance(value, types.ModuleType):
                return False
    has_input = _HAS_INPUT.search(ast.dump(statement).replace("Load", ""))
    return isinstance(error, (TypeError, AttributeError, ArithmeticError)) and not has_input
