"""What a Python file imports and uses, read from its syntax tree."""

import ast
import re
from typing import Dict, Iterable, List, NamedTuple, Optional, Set, Tuple

# How surely the code gets there. GUARDED code is ready for the module or name to be absent.
ALWAYS, SOMETIMES, GUARDED = range(3)

_CATCHES = {"ImportError", "ModuleNotFoundError", "AttributeError", "Exception", "BaseException"}
_PROBES = re.compile(
    r"version|hasattr|find_spec|available|installed|platform|^(_*has_|is_torch|py[23]$|os\.name$)",
    re.IGNORECASE,
)
_EXITS = ("sys.exit", "exit", "quit", "os._exit")
# Methods that run without being named. An operator's may never run: `__div__` is Python 2's.
_IMPLICIT = re.compile(r"(?:__(?:new|init|post_init|call|getitem|len|iter|next|enter)__|forward)\Z")


class Import(NamedTuple):
    module: str
    level: int  # the dots before it
    names: Tuple[str, ...]  # those after `from module import`
    line: int
    certainty: int
    scope: str  # the function that holds it; empty for what runs when the file is imported


class Name(NamedTuple):
    name: str  # in full: "numpy.float" for `np.float`
    line: int
    certainty: int
    scope: str


class _Context(NamedTuple):
    certainty: int = ALWAYS
    scope: str = ""
    namespaces: Tuple[str, ...] = ("",)  # a key for each enclosing one, the innermost first

    def at_most(self, certainty: int) -> "_Context":
        return self._replace(certainty=max(self.certainty, certainty))


def dotted(node: ast.AST) -> str:
    """Return `a.b.c` as text. What is not a plain name is left empty: `.c` for `a().c`."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "", *reversed(parts)])


def literal(node: Optional[ast.AST]) -> object:
    """The value of a constant, whose node has had other names in older Pythons."""
    field = {"Constant": "value", "NameConstant": "value", "Str": "s", "Num": "n"}
    return getattr(node, field.get(type(node).__name__, ""), None)


def swallows(handler: ast.ExceptHandler) -> bool:
    """Whether the program goes on when an import fails in the `try` of this handler."""
    kinds = getattr(handler.type, "elts", [handler.type])
    if handler.type and _CATCHES.isdisjoint(dotted(kind).split(".")[-1] for kind in kinds):
        return False
    # `if not FLAG: raise` stops a usual run. A test of the error itself lets some errors pass.
    unless = (n for n in handler.body if isinstance(n, ast.If) and isinstance(n.test, ast.UnaryOp))
    usual = [n for n in unless if str(handler.name) not in map(dotted, ast.walk(n.test))]
    return not any(map(stops, [*handler.body, *(inner for n in usual for inner in n.body)]))


def stops(node: ast.stmt) -> bool:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return dotted(node.value.func) in _EXITS
    if isinstance(node, ast.Assert):
        return literal(node.test) == 0
    return isinstance(node, ast.Raise)


class ModuleCode:
    """The imports, names and calls in a file. `main` says that it is run, not imported."""

    def __init__(self, tree: ast.Module, *, main: bool = False) -> None:
        self.imports: List[Import] = []
        self.uses: List[Name] = []
        self.calls: List[Tuple[ast.Call, int]] = []  # each with its certainty
        self.assigned: Set[str] = set()  # the names that it gives to other modules; * for any
        self.mentions: Dict[str, Set[str]] = {}  # what each scope names under no condition
        self._main = main
        self._aliases: Dict[str, Dict[str, Optional[Name]]] = {}  # None: not an import's alone
        self._chains: List[Tuple[str, int, _Context, bool]] = []  # text, line, where, if stored
        self._block(tree.body, _Context())
        self._resolve_chains()

    def _block(self, body: List[ast.stmt], at: _Context) -> None:
        for node in body:
            self._visit(node, at)
            if isinstance(node, ast.If) and isinstance(node.body[-1], ast.Return):
                at = at.at_most(_certainty_under(node.test))

    def _visit(self, node: ast.AST, at: _Context) -> None:
        if isinstance(node, (ast.Name, ast.Attribute)):
            self._chain(node, at)
        elif isinstance(node, ast.Import):
            self._import(node, at)
        elif isinstance(node, ast.ImportFrom):
            self._import_from(node, at)
        elif isinstance(node, (ast.If, ast.IfExp)):
            self._branches(node, at)
        elif isinstance(node, ast.Try):
            guarded = any(map(swallows, node.handlers))
            self._block(node.body + node.orelse, at.at_most(GUARDED) if guarded else at)
            for handler in node.handlers:
                self._block(handler.body, at.at_most(SOMETIMES))
            self._block(node.finalbody, at)
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            self._define(node, at)
        else:
            if isinstance(node, ast.Call):
                self.calls.append((node, max(at.certainty, SOMETIMES if at.scope else ALWAYS)))
                if dotted(node.func) == "setattr" and node.args:
                    given = f"{dotted(node.args[0])}.{literal([*node.args, None][1]) or '*'}"
                    self._chains.append((given, node.lineno, at, True))
            elif isinstance(node, ast.arg):
                self._bind(node.arg, None, at)
                return  # an annotation may never be evaluated
            elif isinstance(node, (ast.BoolOp, ast.Lambda)):
                at = at.at_most(_certainty_under(node))
            elif isinstance(node, ast.With) and any(map(_suppresses, node.items)):
                at = at.at_most(GUARDED)
            for child in ast.iter_child_nodes(node):
                if child._fields and child is not getattr(node, "annotation", None):
                    self._visit(child, at)

    def _define(
        self, node: "ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef", at: _Context
    ) -> None:
        for outer in (*node.decorator_list, *getattr(node, "bases", ())):
            self._visit(outer, at)
        self._bind(node.name, None, at)
        inner = at._replace(namespaces=(f"{node.lineno}:{node.name}", *at.namespaces))
        if not isinstance(node, ast.ClassDef):
            # Whoever names a class runs its constructor.
            own = at.namespaces[0].partition(":")[2] if _IMPLICIT.match(node.name) else ""
            inner = inner._replace(scope=own or node.name)
            self._visit(node.args, inner)
        self._block(node.body, inner)

    def _branches(self, node: "ast.If | ast.IfExp", at: _Context) -> None:
        self._visit(node.test, at)
        taken = self._outcome(node.test)
        for branch, wanted in ((node.body, True), (node.orelse, False)):
            certainty = _certainty_under(node.test, holding=wanted)
            under = at if taken is not None else at.at_most(certainty)
            if taken in (None, wanted):
                if isinstance(branch, list):
                    self._block(branch, under)
                else:
                    self._visit(branch, under)

    def _outcome(self, test: ast.expr) -> Optional[bool]:
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq):
            sides = (test.left, test.comparators[0])
            if "__name__" in map(dotted, sides) and "__main__" in map(literal, sides):
                return self._main
        if dotted(test).endswith("TYPE_CHECKING"):
            return False
        return None if literal(test) is None else bool(literal(test))

    def _import(self, node: ast.Import, at: _Context) -> None:
        for alias in node.names:
            self.imports.append(Import(alias.name, 0, (), node.lineno, at.certainty, at.scope))
            bound = alias.name if alias.asname else alias.name.partition(".")[0]
            self._bind(alias.asname or bound, Name(bound, node.lineno, at.certainty, at.scope), at)

    def _import_from(self, node: ast.ImportFrom, at: _Context) -> None:
        module, names = node.module or "", tuple(alias.name for alias in node.names)
        self.imports.append(Import(module, node.level, names, node.lineno, at.certainty, at.scope))
        if at.certainty == ALWAYS:
            self.mentions.setdefault(at.scope, set()).update(names)
        for alias in node.names:
            meaning = Name(f"{module}.{alias.name}", node.lineno, at.certainty, at.scope)
            self._bind(alias.asname or alias.name, None if node.level else meaning, at)

    def _bind(self, name: str, meaning: Optional[Name], at: _Context) -> None:
        aliases = self._aliases.setdefault(at.namespaces[0], {})
        known = aliases.setdefault(name, meaning)
        if not (known and meaning and known.name == meaning.name):
            aliases[name] = None

    def _chain(self, node: "ast.Name | ast.Attribute", at: _Context) -> None:
        text, stored = dotted(node), not isinstance(node.ctx, ast.Load)
        if isinstance(node, ast.Name) and stored:
            self._bind(text, None, at)
            return
        if at.certainty == ALWAYS:
            self.mentions.setdefault(at.scope, set()).update(text.split("."))
        if text.startswith("."):
            inner: ast.AST = node
            while isinstance(inner, ast.Attribute):
                inner = inner.value
            self._visit(inner, at)
        elif "." in text:
            self._chains.append((text, node.lineno, at, stored))

    def _resolve_chains(self) -> None:
        """Record the uses of the names that stand for an import and for nothing else."""
        for text, line, at, stored in self._chains:
            head, _, rest = text.partition(".")
            spaces = (self._aliases.get(key, {}) for key in at.namespaces)
            meaning = next((aliases[head] for aliases in spaces if head in aliases), None)
            if meaning and stored:
                self.assigned.add(f"{meaning.name}.{rest}")
            elif meaning:
                certainty = max(at.certainty, meaning.certainty)
                self.uses.append(Name(f"{meaning.name}.{rest}", line, certainty, at.scope))


def _certainty_under(test: ast.AST, holding: bool = False) -> int:
    """With `holding`, the code runs where the test holds; that it is Linux then guards nothing."""
    parts = test.values if isinstance(test, ast.BoolOp) and holding else []
    if parts:
        return max(_certainty_under(part, holding) for part in parts)
    equal = (
        test.comparators
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq)
        else []
    )
    if holding and any(literal(value) in ("posix", "linux", "Linux") for value in equal):
        return SOMETIMES
    names = (dotted(n) for n in ast.walk(test) if isinstance(n, (ast.Name, ast.Attribute)))
    # That a GPU is available says nothing of what is installed.
    probes = (name for name in names if "cuda." not in name and _PROBES.search(name))
    return GUARDED if any(probes) else SOMETIMES


def _suppresses(item: ast.withitem) -> bool:
    call = item.context_expr
    return isinstance(call, ast.Call) and dotted(call.func).endswith("suppress")


def running(codes: Iterable[ModuleCode], start: Iterable[str] = ()) -> Set[str]:
    """The scopes that surely run once these files do, going by the names that they mention."""
    mentions: Dict[str, Set[str]] = {}
    for code in codes:
        for scope, names in code.mentions.items():
            mentions.setdefault(scope, set()).update(names)
    found = {"", *start}
    queue = list(found)
    while queue:
        fresh = mentions.get(queue.pop(), set()) - found
        found |= fresh
        queue += fresh
    return found
