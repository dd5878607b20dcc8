"""The repo's files as the build reader sees them: unpatched, and addressed by byte."""

import ast
import bisect
import codecs
import os
import posixpath
import re
import zlib
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.kb.schema.sources import Rules
from envsolve.model.files import decode
from envsolve.model.project import Edit, Hazard, Submodule
from envsolve.scanning.dialects import parse_any_dialect
from envsolve.scanning.tree import MAX_SYNTAX_CHARS, Tree, parse_python, text_of

COMPILED = (".cu", ".cpp", ".cc", ".cxx", ".c")


class SourceFile:
    """One file. `raw` has a character for each byte, so that its offsets are those of a patch."""

    def __init__(self, path: str, data: bytes, rules: Rules) -> None:
        self.path = path
        self.data = data
        self.patchable = not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        self.raw = (data if self.patchable else decode(data).encode()).decode("latin-1")
        self.start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
        self.newline = "\r\n" if "\r\n" in self.raw else "\n"
        self._checksum = zlib.crc32(data)
        self._rules = rules

    @cached_property
    def text(self) -> str:
        return text_of(self.data)

    @cached_property
    def syntax(self) -> ast.Module | None:
        parse = parse_any_dialect if "setup" in posixpath.basename(self.path) else parse_python
        return parse(self.text) if len(self.raw) <= MAX_SYNTAX_CHARS else None

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.syntax)) if self.syntax else []

    @cached_property
    def imports(self) -> list[tuple[str, int, ast.alias]]:
        """Each imported name, after the module and the number of dots of its `from`."""
        found = []
        for node in self.nodes:
            if isinstance(node, ast.Import):
                found += [("", 0, alias) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                found += [(node.module or "", node.level, alias) for alias in node.names]
        return found

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}

    @cached_property
    def _line_starts(self) -> list[int]:
        return [self.start, *(m.end() for m in re.finditer(r"\r\n?|\n", self.raw))]

    def ancestors(self, node: ast.AST) -> list[ast.AST]:
        """Return the nodes around `node`, innermost first."""
        found = []
        while node in self.parents:
            node = self.parents[node]
            found.append(node)
        return found

    def line(self, offset: int) -> int:
        return max(1, bisect.bisect_right(self._line_starts, offset))

    def span(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        starts = self._line_starts
        end = starts[(node.end_lineno or node.lineno) - 1] + (node.end_col_offset or 0)
        return starts[node.lineno - 1] + node.col_offset, end

    def hazard(self, rule: str, offset: int, symbol: str, edits: Sequence[Edit] = ()) -> Hazard:
        kind, line = self._rules[rule].kind, self.line(offset)
        hazard = Hazard(kind=kind, file=self.path, line=line, rule=rule, symbol=symbol)
        if edits and self.patchable:
            return replace(hazard, remedy="patch", edits=tuple(edits), checksum=self._checksum)
        return hazard


class Repo:
    def __init__(self, tree: Tree, patched: Mapping[str, bytes]) -> None:
        self.tree = tree
        self.files = tree.files
        self.rules = Knowledge().hazards
        self.traces: dict[tuple[str, Hashable], Any] = {}  # by script and assumptions
        self._patched = patched.keys() & tree.python_files
        self._sources = {path: SourceFile(path, data, self.rules) for path, data in patched.items()}

    def __contains__(self, path: str) -> bool:
        return path in self.tree

    def __getitem__(self, path: str) -> SourceFile:
        if path not in self._sources:
            path = self._target(path)
        if path not in self._sources:
            self._sources[path] = SourceFile(path, self.tree.data(path), self.rules)
        return self._sources[path]

    def _target(self, path: str) -> str:
        """Return the file that a link leads to, which is the one that a patch must name."""
        file = self.tree.root / path
        if path in self and file.is_symlink():
            real = Path(os.path.realpath(file))
            target = real.as_posix().removeprefix(f"{self.tree.root.resolve().as_posix()}/")
            return target if target in self else path
        return path

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self.files:
            found[posixpath.basename(path)].append(path)
        return found

    def ending(self, tail: str, near: str = "") -> list[str]:
        """Return the files whose path ends in `tail`, those closest to `near` first."""
        named = self._by_name.get(posixpath.basename(tail), [])
        found = [path for path in named if f"/{path}".endswith(f"/{tail}")]
        return sorted(found, key=lambda p: (-len(posixpath.commonpath([p, near])), p.count("/")))

    def under(self, folder: str) -> tuple[str, ...]:
        if folder in ("", "."):
            return self.files
        first = bisect.bisect_left(self.files, f"{folder}/")
        return self.files[first : bisect.bisect_left(self.files, f"{folder}0")]  # "0" follows "/"

    def sources_near(self, script: str) -> list[str]:
        """Return the best guess at what a script compiles, where its own list could not be read."""
        return [path for path in self.under(folder_of(script)) if path.endswith(COMPILED)]

    def python_with(self, *words: str) -> list[SourceFile]:
        """Return the Python files that hold any of `words`."""
        likely = self.tree.python_words.may_hold(words) | self._patched
        sources = (self[path] for path in sorted(likely))
        return [source for source in sources if any(word in source.raw for word in words)]


@lru_cache(maxsize=1)
def repo_of(tree: Tree) -> Repo:
    """Return the one `Repo` of a scan, so that each script is followed once."""
    return Repo(tree, {})


def folder_of(path: str) -> str:
    return posixpath.dirname(path) or "."


def inside(path: str, folder: str) -> bool:
    return folder in (".", path) or path.startswith(f"{folder}/")


def declared_submodules(repo: Repo) -> list[tuple[Submodule, Hazard]]:
    """Return each git submodule, with a hazard at the place that declares it."""
    found = []
    for file in repo.ending(".gitmodules"):
        for section in re.finditer(r"^[^#;\n]{0,9}\[submodule[^\[]*", repo[file].raw, re.MULTILINE):
            pairs = re.findall(r"^[ \t]*(\w+)[ \t]*=(.*)", section[0], re.MULTILINE)
            fields = {key.lower(): _config_value(value) for key, value in pairs}
            path = posixpath.normpath(posixpath.join(folder_of(file), fields.get("path", "..")))
            if "url" in fields and not path.startswith(("..", "/")) and path != ".":
                url = re.sub(r"(?<=://)[^/@]*:[^/@]*@", "", fields["url"])
                hazard = repo[file].hazard("submodule", section.start(), path)
                found.append((Submodule(path=path, url=url), hazard))
    return found


def _config_value(raw: str) -> str:
    return raw.encode("latin-1").decode(errors="replace").strip().strip('"')
