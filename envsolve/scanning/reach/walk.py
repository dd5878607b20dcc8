"""Following imports from one entry."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from envsolve.model.project import Evidence, Start
from envsolve.probe.uses import ALWAYS, GUARDED, SOMETIMES, Import, ModuleCode, running
from envsolve.scanning.dependencies.layout import folder_of, is_under
from envsolve.scanning.imports import import_of
from envsolve.scanning.reach import dynamic
from envsolve.scanning.reach.modules import Modules, join
from envsolve.scanning.reach.paths import path_edits

_EDITS_PATH = re.compile(r"sys\.path|addsitedir|from sys import .*\bpath")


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
        edits, foreign = self._edits(file), set()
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

    def _edits(self, file: str) -> list[tuple[int, str | None]]:
        tree = self._modules.tree
        syntax = tree.syntax(file) if _EDITS_PATH.search(tree.text(file)) else None
        try:
            return list(path_edits(syntax, file, self.start.folder)) if syntax else []
        except RecursionError:
            return [(0, None)]

    def _add_to_path(self, folder: str | None) -> None:
        if folder is None:
            self._path_known = False
        elif folder not in self.path:
            self.path.append(folder)
            self._edited.append(folder)

    def _resolve(self, item: Import, file: str, sure: int) -> list[str] | None:
        """The repo's files that an import runs. None where it is of a module from outside."""
        modules, at = self._modules, Evidence(file, item.line)
        root = self._root(item, file, sure)
        if root is None:
            names = [f"{item.module}.{name}" for name in item.names if name != "*"]
            self.outside += (ImportHit(name, sure, at) for name in names or [item.module])
            return None
        found = modules.below(root, filter(None, item.module.split(".")))
        if item.level and modules.is_package(root):
            found.files.insert(0, f"{root}/__init__.py")
        inner = [modules.below(found.folder, [name]) for name in item.names if found.folder]
        self.absent += (ImportHit(f.absent, sure, at) for f in (found, *inner) if f.absent)
        return [path for f in (found, *inner) for path in f.files]

    def _root(self, item: Import, file: str, sure: int) -> str | None:
        modules = self._modules
        if item.level:
            for _ in range(item.level):
                file = folder_of(file)
            return file
        if (root := self._on_path(item)) is not None:
            if not modules.below(root, item.module.split(".")).files:  # a bare folder hides nothing
                self.installable.append(ImportHit(item.module, sure, Evidence(file, item.line)))
            return root
        root = modules.elsewhere(item, file)
        if root is not None:
            self.path.append(root)
            self.installable.append(ImportHit(item.module, sure, Evidence(file, item.line)))
            # An edit that could not be read may be what puts the folder there.
            if (sure == ALWAYS and self._path_known) or (sure < GUARDED and root == "."):
                self.lacking[item.module.partition(".")[0]] = root
        elif not modules.provider(top := item.module.partition(".")[0]):
            unread = (r for r in self.path if any(is_under(r, s) for s in modules.empty))
            if not modules.is_standard(top):
                self.absent += (
                    ImportHit(join(r, top), sure, Evidence(file, item.line)) for r in unread
                )
        return root

    def _on_path(self, item: Import) -> str | None:
        """Return the first folder on the path that holds the module, whole if any does."""
        roots = [root for root in self.path if self._modules.holds(root, item)]
        parts = item.module.split(".")
        whole = (root for root in roots if not self._modules.below(root, parts).absent)
        return next(whole, roots[0]) if len(roots) > 1 else next(iter(roots), None)

    def _dynamic(
        self, file: str, code: ModuleCode, level: int, foreign: set[str]
    ) -> Iterator[tuple[str, int]]:
        """Yield what the file imports by a name that it holds as text."""
        by_config = not foreign.isdisjoint(dynamic.REGISTRIES)
        for call, certainty in code.calls:
            sure = max(level, certainty)
            if hub := dynamic.local_hub(self._modules, call, self.start.folder):
                self.path.append(folder_of(hub))
                yield hub, sure
            name = dynamic.imported_by(call)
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
            direct = folder_of(other) in folders or other.endswith("__init__.py")
            if other.startswith(prefixes) and (package or direct):
                files.append(other)
        return files

    def _configured(self, sure: int) -> Iterator[str]:
        """The modules that config files and the entry name, as in `target: models.net.Net`."""
        modules = self._modules
        configs = dynamic.configs(modules, self.start)
        for path in configs:
            if path.endswith(".py") and any(
                i.certainty == ALWAYS for i in modules.tree.imports(path)
            ):
                yield path
        for name, at, is_target in dynamic.named(modules, (self.start.entry, *configs)):
            item = import_of(name, at.line, sure)
            root = self._on_path(item)
            if root is None and modules.holds(self.start.folder, item):
                root = self.start.folder
            if root is not None:
                yield from modules.below(root, name.split(".")).files
            elif is_target and modules.provider(name.partition(".")[0]):
                self.outside.append(ImportHit(name, sure, at))
