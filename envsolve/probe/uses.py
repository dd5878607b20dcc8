"""What a Python file imports and uses, read from its syntax tree."""

import ast
import re
from typing import Dict, Iterable, Iterator, List, NamedTuple, Optional, Set, Tuple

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


def imports_of(node: ast.AST, certainty: int = ALWAYS, scope: str = "") -> List[Import]:
    """Return what an import statement imports; nothing for any other node."""
    if isinstance(node, ast.Import):
        return [Import(alias.name, 0, (), node.lineno, certainty, scope) for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        names = tuple(alias.name for alias in node.names)
        return [Import(node.module or "", node.level, names, node.lineno, certainty, scope)]
    return []


def bindings(node: ast.AST) -> Iterator[Tuple[str, str]]:
    """Yield each name that an import statement binds, and its meaning: `F`, `torch.nn.functional`.

    The meaning of a relative import starts with its dots.
    """
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (top, top)
    elif isinstance(node, ast.ImportFrom):
        prefix = "." * node.level + (f"{node.module}." if node.module else "")
        for alias in node.names:
            yield alias.asname or alias.name, prefix + alias.name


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
        self._chains: List[Tuple[Name, Tuple[str, ...], bool]] = []
        self._block(tree.body, ALWAYS, "", ("",))
        self._resolve_chains()

    def _block(self, body: List[ast.stmt], sure: int, scope: str, within: Tuple[str, ...]) -> None:
        for node in body:
            self._visit(node, sure, scope, within)
            if isinstance(node, ast.If) and isinstance(node.body[-1], ast.Return):
                sure = max(sure, _certainty_under(node.test))

    def _visit(self, node: ast.AST, sure: int, scope: str, within: Tuple[str, ...]) -> None:
        """Read one node. `within` has a key for each enclosing namespace, the innermost first."""
        if isinstance(node, (ast.Name, ast.Attribute)):
            self._chain(node, sure, scope, within)
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            self._import(node, sure, scope, within)
        elif isinstance(node, (ast.If, ast.IfExp)):
            self._branches(node, sure, scope, within)
        elif isinstance(node, ast.Try):
            guarded = any(map(swallows, node.handlers))
            self._block(node.body + node.orelse, GUARDED if guarded else sure, scope, within)
            for handler in node.handlers:
                self._block(handler.body, max(sure, SOMETIMES), scope, within)
            self._block(node.finalbody, sure, scope, within)
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            self._define(node, sure, scope, within)
        else:
            if isinstance(node, ast.Call):
                self.calls.append((node, max(sure, SOMETIMES if scope else ALWAYS)))
                if dotted(node.func) == "setattr" and node.args:
                    given = f"{dotted(node.args[0])}.{literal([*node.args, None][1]) or '*'}"
                    self._chains.append((Name(given, node.lineno, sure, scope), within, True))
            elif isinstance(node, ast.arg):
                self._bind(node.arg, None, within)
                return  # an annotation may never be evaluated
            elif isinstance(node, (ast.BoolOp, ast.Lambda)):
                sure = max(sure, _certainty_under(node))
            elif isinstance(node, ast.With) and any(map(_suppresses, node.items)):
                sure = GUARDED
            for child in ast.iter_child_nodes(node):
                if child._fields and child is not getattr(node, "annotation", None):
                    self._visit(child, sure, scope, within)

    def _define(
        self,
        node: "ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef",
        sure: int,
        scope: str,
        within: Tuple[str, ...],
    ) -> None:
        for outer in (*node.decorator_list, *getattr(node, "bases", ())):
            self._visit(outer, sure, scope, within)
        inner = (f"{node.lineno}:{node.name}", *within)
        self._bind(node.name, None, within)
        if isinstance(node, ast.ClassDef):
            self._block(node.body, sure, scope, inner)
        else:
            # Whoever names a class runs its constructor.
            own = within[0].partition(":")[2] if _IMPLICIT.match(node.name) else ""
            self._visit(node.args, sure, own or node.name, inner)
            self._block(node.body, sure, own or node.name, inner)

    def _branches(
        self, node: "ast.If | ast.IfExp", sure: int, scope: str, within: Tuple[str, ...]
    ) -> None:
        self._visit(node.test, sure, scope, within)
        taken = self._outcome(node.test)
        under = sure if taken is not None else max(sure, _certainty_under(node.test))
        for branch, wanted in ((node.body, True), (node.orelse, False)):
            if taken in (None, wanted):
                if isinstance(branch, list):
                    self._block(branch, under, scope, within)
                else:
                    self._visit(branch, under, scope, within)

    def _outcome(self, test: ast.expr) -> Optional[bool]:
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq):
            sides = (test.left, test.comparators[0])
            if "__name__" in map(dotted, sides) and "__main__" in map(literal, sides):
                return self._main
        if dotted(test).endswith("TYPE_CHECKING"):
            return False
        return None if literal(test) is None else bool(literal(test))

    def _import(
        self, node: "ast.Import | ast.ImportFrom", sure: int, scope: str, within: Tuple[str, ...]
    ) -> None:
        imports = imports_of(node, sure, scope)
        self.imports += imports
        if sure == ALWAYS and imports[0].names:
            self.mentions.setdefault(scope, set()).update(imports[0].names)
        for name, full in bindings(node):
            meaning = None if full.startswith(".") else Name(full, node.lineno, sure, scope)
            self._bind(name, meaning, within)

    def _bind(self, name: str, meaning: Optional[Name], within: Tuple[str, ...]) -> None:
        aliases = self._aliases.setdefault(within[0], {})
        known = aliases.setdefault(name, meaning)
        if not (known and meaning and known.name == meaning.name):
            aliases[name] = None

    def _chain(
        self, node: "ast.Name | ast.Attribute", sure: int, scope: str, within: Tuple[str, ...]
    ) -> None:
        text, stored = dotted(node), not isinstance(node.ctx, ast.Load)
        if isinstance(node, ast.Name) and stored:
            self._bind(text, None, within)
            return
        if sure == ALWAYS:
            self.mentions.setdefault(scope, set()).update(text.split("."))
        if text.startswith("."):
            inner: ast.AST = node
            while isinstance(inner, ast.Attribute):
                inner = inner.value
            self._visit(inner, sure, scope, within)
        elif "." in text:
            self._chains.append((Name(text, node.lineno, sure, scope), within, stored))

    def _resolve_chains(self) -> None:
        """Record the uses of the names that stand for an import and for nothing else."""
        for chain, within, stored in self._chains:
            head, _, rest = chain.name.partition(".")
            spaces = (self._aliases.get(key, {}) for key in within)
            meaning = next((aliases[head] for aliases in spaces if head in aliases), None)
            if meaning and stored:
                self.assigned.add(f"{meaning.name}.{rest}")
            elif meaning:
                sure = max(chain.certainty, meaning.certainty)
                self.uses.append(chain._replace(name=f"{meaning.name}.{rest}", certainty=sure))


def _certainty_under(test: ast.AST) -> int:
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
