"""Going on through a script from where it stopped.

Absent data stops a script long before its last import. The statements after the stop are run one
by one, in each function that was under way, so that what they import is tried all the same.
"""

import ast
import contextlib
import copy
import inspect
import sys
import threading
import traceback
import types
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple

from .callees import find_callee, note_instance
from .own_code import FUNCTIONS, OwnCode
from .uses import dotted, stops, swallows

Position = Tuple[types.FrameType, int]
SINGLE: List[types.CodeType] = []  # the code of each statement that was run on its own
_IMPORTS = (ast.Import, ast.ImportFrom)


class Rest(NamedTuple):
    """What is left of one function or module."""

    file: str
    statements: List[ast.stmt]
    names: Dict[str, Any]
    runs: bool  # whether all of its statements are run, or only the imports
    module: Optional[types.ModuleType] = None  # which gets its names


class Resumer:
    def __init__(self, own: OwnCode, report: Callable[[BaseException, bool], None]) -> None:
        """`report` gets each error, and whether statements before it were passed over."""
        self.halted: Set[str] = set()  # the modules that lack some of their names
        self._own, self._report = own, report
        self._rests: List[Rest] = []
        self._seen: Set[ast.AST] = set()
        self._thread = threading.current_thread()

    def after(self, positions: Sequence[Position], *, runs: bool = True) -> None:
        """Take on the frames that stopped, the outermost first."""
        own = [position[0] for position in positions if self._own.holds(_file(position))]
        for frame, line in positions:
            code = frame.f_code
            is_block = code.co_name == "<module>" or (
                code.co_flags & inspect.CO_OPTIMIZED and not code.co_name.startswith("<")
            )
            if is_block and self._own.holds(code.co_filename):
                self._take_on(frame, line, runs, innermost=frame is own[-1])

    def take_over(self, positions: Sequence[Position]) -> None:
        """From a thread that is still at work, and stays at its statement from now on."""
        self._thread = threading.current_thread()
        self._rests = [rest._replace(runs=False, names=dict(rest.names)) for rest in self._rests]
        self.after(positions, runs=False)

    def hold_if_overtaken(self) -> None:
        if threading.current_thread() is not self._thread:
            threading.Event().wait()

    def run(self) -> None:
        while self._rests:
            rest = self._rests[-1]
            if not rest.statements:
                self._rests.pop()
            elif rest.statements[0] in self._seen:
                del rest.statements[0]
            else:
                self._seen.add(rest.statements[0])
                self._step(rest.statements.pop(0), rest)
            if rest.module:
                vars(rest.module).update(rest.names)

    def _take_on(self, frame: types.FrameType, line: int, runs: bool, *, innermost: bool) -> None:
        file, top = frame.f_code.co_filename, frame.f_code.co_name == "<module>"
        statements: List[ast.stmt] = []
        steps = self._own.steps_to(file, line)
        for node, later in steps:
            statements[:0] = later
            if isinstance(node, ast.Try) and any(map(swallows, node.handlers)):
                break
        else:
            if steps and isinstance(steps[-1][0], _IMPORTS):
                statements.insert(0, steps[-1][0])  # again, once the module has gone on
            elif steps and isinstance(steps[-1][0], ast.With):
                statements[:0] = steps[-1][0].body
        names = frame.f_globals if top and runs else {**frame.f_globals, **frame.f_locals}
        module = self._half_imported(frame.f_globals) if top else None
        self._rests.append(Rest(file, statements, names, runs, module if runs else None))
        if steps:
            note_instance(steps[-1][0], names)
        if steps and innermost:
            self._enter_called(steps[-1][0], file, names)

    def _half_imported(self, names: Dict[str, Any]) -> Optional[types.ModuleType]:
        """Python drops a module whose import failed, and would wait for one that is under way."""
        name = names.get("__name__", "")
        self.halted.add(name)
        if names.get("__spec__"):
            names["__spec__"]._initializing = False
        if name in sys.modules:
            return None
        module = sys.modules[name] = types.ModuleType(name)
        vars(module).update(names)
        package, _, last = name.rpartition(".")
        if package in sys.modules:
            setattr(sys.modules[package], last, module)
        return module

    def _step(self, node: ast.stmt, rest: Rest) -> None:
        note_instance(node, rest.names)
        if isinstance(node, ast.Import) and node.names[1:]:
            rest.statements[:0] = (ast.copy_location(ast.Import([n]), node) for n in node.names)
        elif isinstance(node, ast.If):
            self._choose(node, rest)
        elif isinstance(node, (ast.Return, ast.Raise)) or stops(node):
            self._enter_called(node, rest.file, rest.names)
            if isinstance(node, ast.Return):
                del rest.statements[:]
        elif isinstance(node, _IMPORTS) or rest.runs:
            self._execute(node, rest)
        else:
            self._pass_over(node, rest)

    def _choose(self, node: ast.If, rest: Rest) -> None:
        """A test that cannot be worked out leaves both branches out."""
        calls = any(isinstance(inner, ast.Call) for inner in ast.walk(node.test))
        if rest.runs or not calls:
            with contextlib.suppress(Exception, SystemExit):
                taken = eval(compile(ast.Expression(node.test), rest.file, "eval"), rest.names)
                self.hold_if_overtaken()
                rest.statements[:0] = node.body if taken else node.orelse
                return
        _forget(node, rest.names)
        if any(isinstance(inner, ast.Return) for inner in ast.walk(node)):
            del rest.statements[:]

    def _pass_over(self, node: ast.stmt, rest: Rest) -> None:
        if (isinstance(node, ast.Try) and not any(map(swallows, node.handlers))) or (
            isinstance(node, ast.With) and "suppress" not in ast.dump(node.items[0])
        ):
            rest.statements[:0] = node.body
        elif not isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            self._enter_called(node, rest.file, rest.names)
            _forget(node, rest.names)
            if any(isinstance(inner, ast.Return) for inner in ast.walk(node)):
                del rest.statements[:]

    def _execute(self, node: ast.stmt, rest: Rest) -> None:
        module = ast.parse("")
        module.body = [node]
        try:
            code = compile(module, rest.file, "exec")
        except SyntaxError:  # it holds a `return`, or the like
            return self._pass_over(node, rest)
        SINGLE.append(code)
        error = attempt(lambda: exec(code, rest.names))
        self.hold_if_overtaken()
        if error:
            self._report(error, not rest.runs)
            inner = [p for p in positions_of(error) if p[0].f_code is not code]
            if not any(self._own.holds(_file(position)) for position in inner):
                self._pass_over(node, rest)
            halts = (p for p in inner if p[0].f_code.co_name == "<module>")
            fresh = (p for p in halts if p[0].f_globals.get("__name__") not in self.halted)
            if isinstance(node, _IMPORTS) and any(self._own.holds(_file(p)) for p in fresh):
                rest.statements.insert(0, copy.copy(node))  # again, once the module has gone on
            self.after(inner, runs=rest.runs)
        return None

    def _enter_called(self, node: ast.stmt, file: str, names: Dict[str, Any]) -> None:
        """Take on the imports of the repo's functions and classes that the statement calls."""
        for name in _called(node):
            found = find_callee(self._own, name, file, names)
            if found and found.node not in self._seen:
                self._seen.add(found.node)
                scope = dict(found.names)
                _forget(found.node, scope)
                scope.update(found.made)
                self._rests.append(Rest(found.file, list(found.node.body), scope, False))


def attempt(action: Callable[[], object]) -> Optional[BaseException]:
    """Its error, to be handled outside `except`, where later errors would be chained to it."""
    try:
        action()
    except BaseException as error:
        return error
    return None


def positions_of(error: BaseException) -> List[Position]:
    return [(frame, line or 0) for frame, line in traceback.walk_tb(error.__traceback__)]


def _file(position: Position) -> str:
    return position[0].f_code.co_filename


def _called(node: ast.AST) -> Iterator[str]:
    """What a simple statement surely calls, or hands to a runner as in `app.run(main)`."""
    if isinstance(node, ast.Call):
        yield dotted(node.func)
        if dotted(node.func).rpartition(".")[2] in ("run", "Fire", "cli", "spawn", "launch"):
            yield from map(dotted, node.args[:1])
    simple = (ast.Expr, ast.Assign, ast.AnnAssign, ast.Return, ast.Raise, ast.Attribute)
    if isinstance(node, (*simple, ast.Call, ast.keyword, ast.Tuple)):
        for child in ast.iter_child_nodes(node):
            yield from _called(child)


def _forget(node: ast.AST, names: Dict[str, Any]) -> None:
    """What a statement would have set no longer has its earlier value."""
    for inner in ast.walk(node):
        if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store):
            names.pop(inner.id, None)
        elif isinstance(inner, ast.arg):
            names.pop(inner.arg, None)
