"""What a distribution's files define, read without running them."""

import ast
import importlib.metadata
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn

from envsolve.index.archives import Opener
from envsolve.model.files import decode
from envsolve.scanning import dialects

_MODULE = re.compile(r"(.+?)(?:/__init__)?(?:\.pyi?|\.pyx|(?:\.[\w-]+)?\.(?:so|pyd))")
_MOST_FILES = 1500  # that one look-up follows `import *` into
_LARGEST_SOURCE = 4 << 20
_LARGEST_LIBRARY = 256 << 20
_CHUNK = 4 << 20
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Need(NamedTuple):
    """A module, or a name in it, or a keyword argument of that name."""

    module: str
    name: str = ""
    keyword: str = ""

    def __str__(self) -> str:
        dotted = f"{self.module}.{self.name}".rstrip(".")
        return f"{dotted}({self.keyword}=)" if self.keyword else dotted


def parse(text: str) -> ast.Module:
    """Parse a file. One that is not Python 3 gives an empty module."""
    tree = dialects.parse(text)
    return ast.Module([], []) if isinstance(tree, int) else tree


def _top_level(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield the statements of a module, with those under its `if`, `try` and `with`."""
    for node in body:
        yield node
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            inner = ast.iter_child_nodes(node)
            yield from _top_level(n for n in inner if isinstance(n, ast.stmt | ast.ExceptHandler))


class _Metadata(importlib.metadata.Distribution):
    """The metadata in a wheel's dist-info, or in an sdist's egg-info or PKG-INFO."""

    def __init__(self, paths: Iterable[str], text: Callable[[str], str]) -> None:
        self._paths, self._text = paths, text

    def read_text(self, filename: str) -> str:
        in_info = re.compile(rf"[^/]+-info/{filename}")
        found = (p for p in self._paths if in_info.fullmatch(p) or p == filename == "PKG-INFO")
        return self._text(next(found, ""))

    def locate_file(self, path: object) -> NoReturn:
        raise FileNotFoundError(path)


class Code:
    """The files of a release, by their path in site-packages."""

    def __init__(self, files: Mapping[str, Opener]) -> None:
        self._files = files
        self._texts: dict[str, str] = {}
        self._modules: dict[str, list[str]] = {}
        for path in sorted(files):
            if found := _MODULE.fullmatch(path):
                parts = found[1].split("/")
                self._modules.setdefault(".".join(parts), []).append(path)
                for depth in range(1, len(parts)):
                    self._modules.setdefault(".".join(parts[:depth]), [])

    def text(self, path: str) -> str:
        if path in self._files and path not in self._texts:
            with self._files[path]() as file:
                self._texts[path] = decode(file.read(_LARGEST_SOURCE))
        return self._texts.get(path, "")

    def requires(self) -> list[str]:
        """Return its requirements, which an older sdist lists only in its egg-info."""
        return _Metadata(self._files, self.text).requires or []

    def has(self, need: Need, *, lazy: bool = True) -> bool:
        """Tell whether it has a need. With `lazy`, a string in a table of lazy imports counts."""
        if not need.name:
            return need.module in self._modules
        found = self._find(need.module, need.name, lazy, set())
        return _takes(found, need.keyword) if need.keyword else bool(found)

    def _find(
        self, module: str, name: str, lazy: bool, seen: set[tuple[str, str]]
    ) -> ast.AST | bool:
        """Return the definition, or True if the name is there but that is out of sight."""
        if (module, name) in seen or len(seen) > _MOST_FILES:
            return False
        seen.add((module, name))
        for path in self._modules.get(module, ()):
            if path.endswith((".so", ".pyd")):
                found: ast.AST | bool = self._in_library(path, name)
            elif path.endswith(".pyx"):
                found = bool(re.search(rf"\b{re.escape(name)}\b", self.text(path)))
            else:
                found = self._in_source(path, name, lazy, seen)
            if found:
                return found
        return f"{module}.{name}" in self._modules

    def _in_source(
        self, path: str, name: str, lazy: bool, seen: set[tuple[str, str]]
    ) -> ast.AST | bool:
        text = self.text(path)
        if name not in text and not re.search(r"import\s*\*", text):
            return False
        statements, stars = list(_top_level(parse(text).body)), []
        for node in statements:
            if isinstance(node, (*_FUNCTIONS, ast.ClassDef)) and node.name == name:
                return node
            if isinstance(node, ast.Assign | ast.AnnAssign) and name in _assigned(node):
                return True
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                source = _source_of(node, path) if isinstance(node, ast.ImportFrom) else ""
                if alias.name == "*":
                    stars.append(source)
                elif (alias.asname or alias.name.partition(".")[0]) == name:
                    return self._find(source, alias.name, lazy, seen) or True
        for source in stars:
            if self._exports(source, name) and (found := self._find(source, name, lazy, seen)):
                return found
        simple = (s for s in statements if isinstance(s, ast.Assign | ast.AugAssign | ast.Expr))
        return lazy and any(name in _strings(statement) for statement in simple)

    def _exports(self, module: str, name: str) -> bool:
        """Tell whether `import *` would take it, as far as a plain `__all__` tells."""
        paths = (path for path in self._modules.get(module, ()) if path.endswith(".py"))
        text = self.text(next(paths, ""))
        listed = re.search(r"^__all__ = [\[(]([\w\s,'\"]*)[\])]\s*$", text, re.MULTILINE)
        if listed and text.count("__all__") == 1:
            return name in re.findall(r"\w+", listed[1])
        return "__all__" in text or not name.startswith("_")

    def _in_library(self, path: str, name: str) -> bool:
        """Look for the name among the C strings of a compiled module."""
        string, tail = re.compile(rb"\W" + re.escape(name.encode()) + rb"\0"), b""
        with self._files[path]() as file:
            for _ in range(_LARGEST_LIBRARY // _CHUNK):
                chunk = file.read(_CHUNK)
                if name.encode() in (data := tail + chunk) and string.search(data):
                    return True
                if not chunk:
                    break
                tail = chunk[-len(name) - 1 :]
        return False


def installed_code(info: Path) -> Code:
    """Return the files of the distribution that has this .dist-info or .egg-info."""
    paths = importlib.metadata.PathDistribution(info).files or ()
    return Code({path.as_posix(): partial(io.FileIO, info.parent / path) for path in paths})


def _source_of(node: ast.ImportFrom, path: str) -> str:
    """Return the module that the file at `path` imports from."""
    package = path.split("/")[: -node.level] if node.level else []
    return ".".join(filter(None, (*package, node.module)))


def _assigned(node: ast.Assign | ast.AnnAssign) -> set[str]:
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    names = (n for target in targets for n in ast.walk(target) if isinstance(n, ast.Name))
    return {n.id for n in names if isinstance(n.ctx, ast.Store)}


def _strings(node: ast.AST) -> set[object]:
    return {n.value for n in ast.walk(node) if isinstance(n, ast.Constant)}


def _takes(definition: ast.AST | bool, keyword: str) -> bool:
    """Tell whether it names the argument. `**kwargs` may pass it on to where it is refused."""
    if isinstance(definition, ast.ClassDef):
        fields = (n for n in definition.body if isinstance(n, ast.AnnAssign))
        makers = (n for n in definition.body if getattr(n, "name", "") in ("__init__", "__new__"))
        is_field = any(keyword in _assigned(field) for field in fields)
        return is_field or any(_takes(maker, keyword) for maker in makers)
    if isinstance(definition, _FUNCTIONS):
        return keyword in {a.arg for a in (*definition.args.args, *definition.args.kwonlyargs)}
    return False
