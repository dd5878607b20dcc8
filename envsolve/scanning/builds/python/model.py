"""The values of a followed script, the machine that it believes it is on, and what it did."""

import ast
import posixpath
from collections import ChainMap
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from msgspec import Struct, field
from packaging.version import Version

from envsolve.model.project import Edit, Hazard
from envsolve.scanning.builds.sources import Repo, SourceFile

ROOT = "/{repo}"
TOOLKIT = "/{toolkit}"

MAX_SIZE = 300_000  # characters in one value
ITEM_SIZE = 50  # what an item of a list counts as


class Outside(Struct, frozen=True):
    """Something from outside the repo, known by its dotted name alone."""

    name: str


UNKNOWN = Outside("?")


class ScriptPlace(Struct, frozen=True):
    source: SourceFile
    node: ast.expr

    @property
    def span(self) -> tuple[int, int]:
        return self.source.span(self.node)

    def hazard(self, rule: str, symbol: str, edits: Sequence[Edit] = ()) -> Hazard:
        return self.source.hazard(rule, edits[0].start if edits else self.span[0], symbol, edits)


class Text(str):
    """A string that remembers the expression it came from, and the undecided branches around it."""

    place: ScriptPlace
    doubts: tuple[ast.AST, ...]


class Module(Struct, frozen=True):
    """A module or package of the repo, by its path without `.py`."""

    path: str


class Scope(Struct):
    source: SourceFile
    names: ChainMap[str, Any]
    shared: set[str] = field(default_factory=set)  # declared global or nonlocal

    def child(self) -> "Scope":
        return Scope(self.source, self.names.new_child())

    def set(self, name: str, value: object) -> None:
        maps = self.names.maps
        owner = next((m for m in maps if name in m), maps[-1]) if name in self.shared else maps[0]
        owner[name] = value


class Function(Struct, eq=False):
    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    bound: tuple[Any, ...] = ()


class Object(Struct, eq=False):
    """A class of the repo, or an instance of one."""

    attributes: dict[str, Any]
    arguments: tuple[Any, ...] | None = None  # None for a class


class Method(Struct, eq=False):
    owner: Any
    name: str


class BuildCall(Struct, eq=False):
    """A call that declares a build: CUDAExtension, load, setup and the like."""

    function: str
    arguments: dict[str, Any]
    place: ScriptPlace
    doubts: tuple[ast.AST, ...]

    @property
    def sources_known(self) -> bool:
        return all(map(is_path, leaves(self.arguments.get("sources"))))


class Assumptions(NamedTuple):
    """The machine that a script is taken to run on, and how it is started."""

    cwd: str = "."
    windows: bool = False
    gpu: bool = True
    sm: tuple[int, int] = (8, 6)
    torch: str = "2.4"
    cuda: str = "12.4"
    torch_cuda: str = ""  # where it differs from nvcc's
    environ: tuple[tuple[str, str], ...] = ()  # a value may be {sms} or {arch_list}
    argv: tuple[str, ...] = ()
    strict: bool = True  # whether `raise` and `assert` stop the script
    patched: frozenset[ast.AST] = frozenset()  # questions about the GPU that a patch answers


class Trace(Struct):
    """What a script did under one set of assumptions."""

    repo: Repo
    assumed: Assumptions
    run: Callable[[Assumptions], "Trace"]  # follows the same script under others
    calls: list[BuildCall] = field(default_factory=list)
    asked: set[str] = field(default_factory=set)  # the assumptions that it looked at
    variables: dict[str, ScriptPlace] = field(default_factory=dict)  # environment variables read
    exported: dict[str, Any] = field(default_factory=dict)  # and written
    options: list[str] = field(default_factory=list)  # looked for in sys.argv
    gpu_questions: dict[ScriptPlace, str] = field(default_factory=dict)
    imports: dict[str, tuple[str, int]] = field(default_factory=dict)  # with file and line
    read: set[str] = field(default_factory=set)  # the repo's files that it imported or opened
    commands: list[str] = field(default_factory=list)  # the programs that it runs, with words
    roots: set[str] = field(default_factory=set)  # the folders that it needs on sys.path
    entered: str = ""  # the absolute path of the folder that it changed to
    exhausted: bool = False  # it was too long a computation to follow to its end
    stopped: tuple[SourceFile, ast.stmt] | None = None  # where it raised or exited

    @property
    def setups(self) -> list[BuildCall]:
        return [call for call in self.calls if call.function == "setup"]

    @property
    def ext_modules(self) -> list[object]:
        """What setup() is given to build, with UNKNOWN for what cannot be read."""
        if not self.setups or any("**" in call.arguments for call in self.setups):
            return [UNKNOWN]
        return [m for call in self.setups for m in leaves(call.arguments.get("ext_modules", []))]

    @property
    def modules(self) -> list[BuildCall]:
        """The extensions given to setup(), or all that were made if that list cannot be read."""
        if self.stopped:
            return []
        made = [c for c in self.calls if c.function not in ("setup", "load", "load_inline")]
        given = self.ext_modules
        if all(isinstance(module, BuildCall | Object) for module in given):
            return [call for call in made if call in given]
        return made

    def under(self, **changes: Any) -> "Trace":
        """Return what it does with some of the assumptions changed."""
        return self.run(self.assumed._replace(**changes))

    def with_other_gpu(self) -> "Trace":
        """Follow it with another GPU. What then differs is not hard-coded."""
        return self.under(sm=(8, 0)) if "sm" in self.asked else self

    def calls_at(self, place: ScriptPlace) -> list[BuildCall]:
        return [call for call in self.calls if call.place == place]

    def paths(self, call: BuildCall, argument: str) -> list[str]:
        """Return the paths in one argument of a call, as `relative` does."""
        return [self.relative(p) for p in leaves(call.arguments.get(argument)) if is_path(p)]

    def give_up(self) -> None:
        """Forget what it asked, so that it is not followed again under other assumptions."""
        self.exhausted = True
        for asked in (self.asked, self.variables, self.options, self.gpu_questions):
            asked.clear()

    def relative(self, path: object) -> str:
        """Return a script's path as one in the repo. One outside it starts with `..`."""
        return posixpath.relpath(self.absolute(path), ROOT)

    def absolute(self, path: object) -> str:
        written = str(path).replace("\\", "/")
        return posixpath.normpath(posixpath.join(ROOT, self.assumed.cwd, self.entered, written))


class Raised(Exception):
    """The script raises, or exits."""

    where: tuple[SourceFile, ast.stmt] | None = None


def is_path(value: object) -> bool:
    return isinstance(value, str | PurePosixPath)


def truth(value: object) -> bool | None:
    return None if isinstance(value, Outside) else bool(value)


def size(value: object) -> int | None:
    """Return how much plain data `value` is. None if it is too much, or holds anything else."""
    total, pending = 0, [value]
    while pending and total <= MAX_SIZE:
        item = pending.pop()
        total += 1
        if isinstance(item, str | bytes | PurePosixPath):
            total += len(str(item))
        elif isinstance(item, int):
            total += item.bit_length() ** 2 // 64
        elif isinstance(item, list | tuple | set | dict):
            total += ITEM_SIZE * len(item)
            pending += [*item, *item.values()] if isinstance(item, dict) else item
        elif not (item is None or isinstance(item, float | Version)):
            return None
    return total if total <= MAX_SIZE else None


def items(value: object) -> list[Any]:
    """Return what a loop over `value` yields: one unknown item, if that cannot be told."""
    if isinstance(value, set):
        return sorted(value, key=str)
    return list(value) if isinstance(value, list | tuple | dict | str) else [UNKNOWN]


def leaves(value: object) -> list[Any]:
    """Return the items of nested lists and the values of dicts, in order."""
    found: list[Any] = []
    pending, seen = [value], set()
    while pending:
        item = pending.pop()
        if not isinstance(item, list | tuple | set | dict):
            found.append(item)
        elif id(item) not in seen:
            seen.add(id(item))
            pending += reversed(list(item.values()) if isinstance(item, dict) else items(item))
    return found
