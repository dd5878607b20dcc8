"""The third-party modules that a repo imports. Lines are matched, not parsed: it is many times
faster, and reads Python 2 and broken files too."""

import re
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from envsolve.kb import Knowledge
from envsolve.model.project import Evidence
from envsolve.probe.uses import ALWAYS, GUARDED, SOMETIMES
from envsolve.scanning.dependencies import procedure
from envsolve.scanning.dependencies.findings import Findings
from envsolve.scanning.dependencies.layout import folder_of
from envsolve.scanning.dependencies.names import Names, letters

_STRING_OR_COMMENT = re.compile(
    r"""#.*|\"\"\"[\s\S]*?(?:\"\"\"|\Z)|'''[\s\S]*?(?:'''|\Z)"""
    r"""|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|'[^'\\\n]*(?:\\.[^'\\\n]*)*'?"""
)
_STATEMENT = re.compile(
    r"^([ \t]*)(try|except|if|elif|else|finally|def|async|class|with|for|while|import|from)\b(.*)",
    re.M,
)
_IMPORT = re.compile(r"(?:^|[;:])\s?(?:from ([\w.]+) import\b([^;]*)|import ([^;]+))")
_BUILT_NAME = re.compile(r"""(?:name ?= ?|Extension\(\s{0,80}|_module\()["']?([A-Za-z_][\w-]*)""")
_MODULE = re.compile(r"[A-Za-z_][\w.]*")
_PATH_EDIT = re.compile(r"sys\.path\.(?:append|insert)(.*)")


class Import(NamedTuple):
    evidence: Evidence


def third_party(found: Findings, notebooks: Sequence[str] = ()) -> dict[str, Import]:
    """An import of each top-level module that is neither Python's nor the repo's.

    Whether it is required is for `scanning.reach` to say.
    """
    files = [path for path in found.tree.files if path.endswith(".py")]
    own = _OwnModules(found, files)
    first: dict[str, Import] = {}
    for path in sorted((*files, *notebooks), key=found.layout.is_side):
        for line, _, module, _ in matched_imports(found.tree.text(path)):
            top = top_of(module)
            builds = top in ("setuptools", "wheel") and path.endswith("setup.py")
            if top in first or top in sys.stdlib_module_names or builds or top == "google.colab":
                continue
            if _MODULE.fullmatch(top) and not own.has(top, path):
                first[top] = Import(Evidence(path, line))
    return {top: use for top, use in first.items() if not is_standard(top, found.names)}


def top_of(module: str) -> str:
    return ".".join(module.split(".")[: 2 if module.startswith("google.") else 1])


def is_standard(module: str, names: Names) -> bool:
    """Whether some release of Python has it."""
    if module in sys.stdlib_module_names or module in removed_modules():
        return True
    return names.has_role(module.lower(), "stdlib")


def removed_modules() -> dict[str, str]:
    """The first Python without each."""
    return {module: e.version for e in Knowledge().pythons.values() for module in e.removed}


def _stem(path: str) -> str:
    return path.rpartition("/")[2].partition(".")[0]


def matched_imports(text: str) -> Iterator[tuple[int, int, str, str]]:
    """The line, certainty, module and imported names of each import statement."""
    last = text.rfind("import")
    if last < 0:
        return
    text = text[:last] + text[last:].partition("\n")[0]
    text = _STRING_OR_COMMENT.sub(lambda match: "\n" * match[0].count("\n"), text)
    blocks: list[tuple[int, int]] = []
    line, position = 1, 0
    for statement in _STATEMENT.finditer(text):
        indent, keyword, rest = len(statement[1]), statement[2], statement[3]
        while blocks and blocks[-1][0] >= indent:
            blocks.pop()
        need = blocks[-1][1] if blocks else ALWAYS
        if keyword not in ("import", "from"):
            need = max(need, _need_within(keyword, rest))
            blocks.append((indent, need))
        if keyword == "import" or "import" in rest:
            line += text.count("\n", position, statement.start())
            position = statement.start()
            for module, names, listed in _IMPORT.findall(" ".join(statement[0].split())):
                for item in [module] if module else listed.split(","):
                    yield line, need, item.strip().partition(" ")[0], names


def _need_within(keyword: str, rest: str) -> int:
    if keyword in ("try", "except") or re.search(r"TYPE_CHECKING|suppress|(?i:available)", rest):
        return GUARDED
    return ALWAYS if keyword in ("class", "with") else SOMETIMES


class _OwnModules:
    """Scripts edit `sys.path` freely, so any file or folder of the repo may be a module."""

    def __init__(self, found: Findings, files: list[str]) -> None:
        self._found = found
        self._parents: dict[str, set[str]] = {}
        self._anywhere = {letters(name) for name in found.own}
        folders = set()
        for path in (*files, *(p for p in found.tree.files if p.endswith(".pyx"))):
            self._parents.setdefault(_stem(path), set()).add(folder_of(path))
            while (path := folder_of(path)) != "." and path not in folders:
                folders.add(path)
                self._parents.setdefault(_stem(path), set()).add(folder_of(path))
                if f"{path}/__init__.py" in found.tree and not self._is_package(folder_of(path)):
                    self._anywhere.add(letters(_stem(path)))
        builders = [p for p in found.tree.files if p.endswith(("setup.py", "CMakeLists.txt"))]
        builders += (path for path in files if "ext_modules" in found.tree.text(path))
        self._built = {
            letters(n) for p in builders for n in _BUILT_NAME.findall(found.tree.text(p))
        }
        edits = " ".join(e for path in files for e in _PATH_EDIT.findall(found.tree.text(path)))
        on_path = {".", "src", "lib", *re.findall(r"(\w+)/?[\"']", edits)}
        self._reachable = {
            module
            for module, parents in self._parents.items()
            if any(parent.rpartition("/")[2] in on_path for parent in parents)
        }
        absent = (*found.layout.submodules, *(package.path for package, _ in found.locals))
        absent += tuple(clone.path for clone in procedure.cloned_folders(found))
        self._fetched = {letters(path.rpartition("/")[2]) for path in absent}

    def _is_package(self, folder: str) -> bool:
        return folder != "." and f"{folder}/__init__.py" in self._found.tree

    def has(self, module: str, importer: str) -> bool:
        plain = letters(module)
        if module == "torch":
            return False
        if plain in self._anywhere or plain in self._fetched:
            return True
        if module not in self._found.names.by_module:
            fetched = len(plain) > 5 and any(name.endswith(plain) for name in self._fetched)
            return module in self._parents or plain in self._built or fetched
        # `utils/wandb.py` does not hide the published package, unless it lies on the path.
        parents = self._parents.get(module, set())
        if not parents or _stem(importer) == module:
            return False
        folder, near = importer, {folder_of(importer)}
        while (folder := folder_of(folder)) != ".":
            near |= set() if self._is_package(folder) else {folder}
        return bool(near & parents) or module in self._reachable
