"""Following imports from one entry, those by importlib, plugin folders and config files too."""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from envsolve.model import lazy
from envsolve.model.project import Evidence, Start
from envsolve.probe.uses import ALWAYS, GUARDED, SOMETIMES, Import, ModuleCode, dotted, running
from envsolve.scanning.dependencies.layout import folder_of, is_under
from envsolve.scanning.imports import import_of
from envsolve.scanning.reach.modules import IMPORTERS, UNNAMED, Modules, Resolved, join

# Libraries that import what a config file names.
_REGISTRIES = ("hydra", "mmcv", "mmengine", "gin", "jsonargparse")
_CONFIG = lazy.compile(r"(?:^|.*/)(?:configs?|confs?|cfgs?|options)/.*\.py|.*\.ya?ml")
_DOTTED = r"[A-Za-z_]\w{0,80}(?:\.[A-Za-z_]\w{0,80}){1,12}"
_IN_YAML = lazy.compile(rf"(?m)(?:(target_?|class_path)|\w): {{1,9}}[\"']?({_DOTTED})[\"']? *$")
_IN_PYTHON = lazy.compile(rf"()[\"']({_DOTTED}|(?:\w{{1,80}}/){{2,6}})[\"']")
_MAX_CONFIGS = 2_000


class ImportHit(NamedTuple):
    """An import that ends outside the repo's Python files."""

    name: str  # a dotted name, or the path in the repo where a module is absent
    certainty: int
    evidence: Evidence


class Walk:
    def __init__(self, modules: Modules, start: Start, roots: Iterable[str], skip: set[str]):
        """Prepare a walk with setup's `roots` on the path. Nothing in `skip` is entered."""
        self.start = start
        self.files: dict[str, int] = {}  # each with how surely it is imported
        self.outside: list[ImportHit] = []
        self.absent: list[ImportHit] = []
        self.uses: list[ImportHit] = []  # names in modules from outside
        self.installable: list[ImportHit] = []  # those of the repo that a build may give
        self.lacking: dict[str, str] = {}  # the folder of each that nothing is seen to put there
        self.path = [start.folder if start.module else folder_of(start.entry)]
        self.path += [*start.python_path, *roots]
        self.is_partial = False  # it imports by a name that is known only as it runs
        self._modules, self._skip = modules, skip
        self._edited: list[str] = []
        self._path_known = True
        self._configs_read = False
        self._later: list[tuple[str, int]] = []

    def follow(self, files: Iterable[str], certainty: int = ALWAYS) -> "Walk":
        """Follow the imports in Python's order, in which an edit of the path counts."""
        self._later += ((file, certainty) for file in files)
        for level in (ALWAYS, SOMETIMES, GUARDED):
            for first, _ in (pair for pair in self._later if pair[1] == level):  # it grows
                stack = [iter([(first, level)])]
                while stack:
                    file, sure = next(stack[-1], ("", level))
                    if not file:
                        stack.pop()
                    elif sure > level:
                        self._later.append((file, sure))
                    elif self.files.get(file, GUARDED + 1) > level:
                        self.files[file] = level
                        if not any(is_under(file, path) for path in self._skip):
                            stack.append(self._enter(file, level))
        self._later = []
        return self

    def _enter(self, file: str, level: int) -> Iterator[tuple[str, int]]:
        """The files that `file` imports."""
        main = file == self.start.entry
        code = self._modules.code(file, main)
        imports = code.imports if isinstance(code, ModuleCode) else code
        surely = running([code]) if main and isinstance(code, ModuleCode) else {""}
        edits, foreign = list(self._modules.path_edits(file, self.start.folder)), set()
        for item in imports:
            while edits and edits[0][0] < item.line:
                self._add_to_path(edits.pop(0)[1])
            sure = max(level, item.certainty, ALWAYS if item.scope in surely else SOMETIMES)
            reached = self._resolve(item, file, sure)
            if reached is None:
                foreign.add(item.module.partition(".")[0])
            yield from ((other, sure) for other in reached or ())
        for _, folder in edits:
            self._add_to_path(folder)
        if isinstance(code, ModuleCode):
            self.uses += (
                ImportHit(use.name, max(level, use.certainty), Evidence(file, use.line))
                for use in code.uses
                if use.name.partition(".")[0] in foreign
            )
            yield from self._dynamic(file, code, level, foreign)

    def _add_to_path(self, folder: str | None) -> None:
        if folder is None:
            self._path_known = False
        elif folder not in self.path:
            self.path.append(folder)
            self._edited.append(folder)

    def _resolve(self, item: Import, file: str, sure: int) -> list[str] | None:
        """The repo's files that an import runs. None where it is of a module from outside."""
        modules, at = self._modules, Evidence(file, item.line)
        if inner_item := modules.inside_itself(item):
            self.lacking[modules.tree.root.name] = ".."
        root = "." if inner_item else self._root(item, at, sure)
        item = inner_item or item
        if root is None:
            names = [f"{item.module}.{name}" for name in item.names if name != "*"]
            self.outside += (ImportHit(name, sure, at) for name in names or [item.module])
            return None
        found = modules.below(root, filter(None, item.module.split(".")))
        if item.level and modules.is_package(root):
            found.files.insert(0, f"{root}/__init__.py")
        inner = [modules.below(found.folder, [name]) for name in item.names if found.folder]
        if "*" in item.names and modules.is_package(found.folder or "."):
            inner.append(Resolved(modules.exported(found.folder)))
        self.absent += (ImportHit(f.absent, sure, at) for f in (found, *inner) if f.absent)
        return [path for f in (found, *inner) for path in f.files]

    def _root(self, item: Import, at: Evidence, sure: int) -> str | None:
        modules, file, top = self._modules, at.file, item.module.partition(".")[0]
        if item.level:
            for _ in range(item.level):
                file = folder_of(file)
            return file
        if (root := self._on_path(item)) is not None:
            if not modules.below(root, item.module.split(".")).files:  # a bare folder hides nothing
                self.installable.append(ImportHit(item.module, sure, at))
            return root
        root = modules.elsewhere(item, file)
        if root is not None:
            self.path.append(root)
            self.installable.append(ImportHit(item.module, sure, at))
            # An edit that could not be read may be what puts the folder there.
            if (sure == ALWAYS and self._path_known) or (sure < GUARDED and root == "."):
                self.lacking[top] = root
        elif not (modules.provider(top) or modules.is_standard(top)):
            unread = (r for r in self.path if any(is_under(r, s) for s in modules.empty))
            self.absent += (ImportHit(join(r, top), sure, at) for r in unread)
        return root

    def _on_path(self, item: Import) -> str | None:
        return self._modules.first_holder(tuple(self.path), item.module, item.names)

    def _dynamic(
        self, file: str, code: ModuleCode, level: int, foreign: set[str]
    ) -> Iterator[tuple[str, int]]:
        """Yield what the file imports by a name that it holds as text."""
        by_config = not foreign.isdisjoint(_REGISTRIES)
        for call, certainty in self._modules.importing_calls(code):
            sure = max(level, certainty)
            if hub := _local_hub(self._modules, call, self.start.folder):
                self.path.append(folder_of(hub))
                yield hub, sure
            name = _imported_by(call)
            if name is None:
                continue
            if name.whole:
                files = self._resolve(import_of(name.text, call.lineno, ALWAYS), file, sure) or []
            else:
                by_config = by_config or not name.text.rpartition(".")[0]
                files, sure = self._starting_with(name.text, file), max(sure, SOMETIMES)
            yield from ((other, sure) for other in files)
        if by_config and not self._configs_read:
            self._configs_read = True
            sure = max(level, SOMETIMES)
            yield from ((other, sure) for other in self._configured(sure))

    def _starting_with(self, start: str, file: str) -> list[str]:
        """Return the files that an import may run, of whose name only the `start` is known."""
        package, _, stem = start.rpartition(".")
        files, folders = [], []
        if package or start.startswith("."):
            item = import_of(package or ".", 0, ALWAYS)
            if root := folder_of(file) if item.level else self._on_path(item):
                found = self._modules.below(root, filter(None, item.module.split(".")))
                files, folders = found.files, [found.folder] if found.folder else []
        else:  # a plugin beside the file, or in a folder that was put on the path for it
            self.is_partial = True
            stem, folders = "", [folder for folder in self._edited if folder != "."]
            if file.endswith("__init__.py"):
                folders.append(folder_of(file))
        prefixes = tuple(join(folder, stem) for folder in folders)
        for other in self._modules.tree.python_files:
            if not other.startswith(prefixes):
                continue
            if package or folder_of(other) in folders or other.endswith("__init__.py"):
                files.append(other)
        return files

    def _configured(self, sure: int) -> Iterator[str]:
        """The modules that config files and the entry name, as in `target: models.net.Net`."""
        modules = self._modules
        found = filter(_CONFIG.fullmatch, modules.tree.files)
        found_here = (path for path in found if is_under(path, self.start.folder))
        configs = [p for p in found_here if not modules.layout.is_vendored(p)][:_MAX_CONFIGS]
        for path in configs:
            imports = modules.tree.imports(path) if path.endswith(".py") else []
            if any(item.certainty == ALWAYS for item in imports):
                yield path
        for name, at, is_target in _dotted_names(modules, (self.start.entry, *configs)):
            item = import_of(name, at.line, sure)
            root = self._on_path(item)
            if root is None and modules.holds(self.start.folder, item):
                root = self.start.folder
            if root is not None:
                yield from modules.below(root, name.split(".")).files
            elif is_target and modules.provider(name.partition(".")[0]):
                self.outside.append(ImportHit(name, sure, at))


class _ModuleName(NamedTuple):
    text: str  # the module's name, or as much of its start as is written out
    whole: bool


def _imported_by(call: ast.Call) -> _ModuleName | None:
    """Return what a call of importlib or its like imports; None for any other call."""
    function = dotted(call.func).rpartition(".")[2]
    if function in UNNAMED:
        return _ModuleName("", False)
    if function not in IMPORTERS or not call.args:
        return None
    found = _start_of(call.args[0])
    if found.text.startswith(".") and len(call.args) + len(call.keywords) > 1:
        package = _start_of([*call.args, *(word.value for word in call.keywords)][1])
        found = _ModuleName(package.text + found.text, found.whole) if package.whole else found
    return found if re.fullmatch(r"[\w.]+", found.text) else _ModuleName("", False)


def _local_hub(modules: Modules, call: ast.Call, folder: str) -> str | None:
    """The hubconf.py that `torch.hub.load` runs, where it is given a folder of the repo."""
    if not (call.args and dotted(call.func).endswith("hub.load")):
        return None
    written = _start_of(call.args[0])
    return modules.layout.find(folder, f"{written.text}/hubconf.py") if written.whole else None


def _start_of(node: ast.expr) -> _ModuleName:
    match node:
        case ast.Constant(str(text)):
            return _ModuleName(text, True)
        case (
            ast.JoinedStr([first, *_]) | ast.BinOp(first) | ast.Call(ast.Attribute(first, "format"))
        ):
            return _ModuleName(re.split(r"[%{]", _start_of(first).text)[0], False)
    return _ModuleName("", False)


def _dotted_names(modules: Modules, paths: Iterable[str]) -> Iterator[tuple[str, Evidence, bool]]:
    """Each dotted name in the files, and whether it is surely an import's."""
    seen = set()
    for path in filter(None, paths):
        text, line, position = modules.tree.text(path), 1, 0
        for match in (_IN_PYTHON if path.endswith(".py") else _IN_YAML).finditer(text):
            line, position = line + text.count("\n", position, match.start()), match.start()
            if (name := match[2].strip("/").replace("/", ".")) not in seen:
                seen.add(name)
                yield name, Evidence(path, line), bool(match[1])
