"""Puts back what new releases removed from Python and its packages, or changed in them.

A .pth file calls `start` as Python starts. Nothing is imported or changed until a module of the
table is, and a name is looked up only when the module lacks it. ENVSOLVE_COMPAT=0 turns it off.
"""

import os
import sys

TYPE_CHECKING = False  # importing typing would slow every start of Python
if TYPE_CHECKING:
    from typing import Any, Dict, List, Set


def start(rows: "List[Any]", eras: "List[List[str]]") -> None:
    """`eras` lists the entries of behaviours.toml for each kind of line that the authors wrote."""
    started = any(isinstance(finder, _Finder) for finder in sys.meta_path)
    if not started and os.environ.get("ENVSOLVE_COMPAT") != "0":
        if any(eras):
            from .authors import loading

            rows = loading.start(rows, eras)
        finder = _Finder(rows)
        sys.meta_path.insert(0, finder)  # first, as restoring one module may import another
        for name in finder.watched.intersection(sys.modules):
            finder.on_import(name)


class _Finder:
    """Sees the table's modules being imported, and stands in for those that are gone."""

    def __init__(self, rows: "List[Any]") -> None:
        self.rows: Dict[str, List[Any]] = {}
        self.gone = {row[0] for row in rows if row[1] in ("module", "absent")}
        for row in rows:
            self.rows.setdefault(row[0], []).append(row)
        parents = {name.rpartition(".")[0] for name in self.gone}
        self.watched = {*self.rows, *parents, *(name.partition(".")[0] for name in self.rows)}
        self.loaded: Set[str] = set()
        self.restored: Set[str] = set()

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in self.watched:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = hasattr(finder, "find_spec") and finder.find_spec(name, path, target)
            if spec:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader, self)  # type: ignore[assignment]
                return spec
        if name not in self.gone:
            return None
        from .modules import stand_in

        return stand_in(name, self.rows[name])

    def on_import(self, name: str) -> None:
        """A module waits for the top of its package, which has the version."""
        self.loaded.add(name)
        for ready in sorted(self.loaded - self.restored):
            if ready.partition(".")[0] in self.loaded and ready not in self.restored:
                self.restored.add(ready)
                gone = [m.rpartition(".")[2] for m in self.gone if m.rpartition(".")[0] == ready]
                if ready in sys.modules and (gone or ready in self.rows):
                    from .names import restore

                    restore(sys.modules[ready], self.rows.get(ready, []), gone)


class _Loader:
    """Stands for a module's own loader until the module runs."""

    def __init__(self, loader: "Any", finder: _Finder) -> None:
        self._loader, self._finder = loader, finder

    def __getattr__(self, name: str) -> "Any":
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: "Any") -> None:
        spec = module.__spec__
        spec.loader = module.__loader__ = self._loader
        for row in self._finder.rows.get(spec.name, ()):
            if row[1] == "before":
                from .names import resolve

                for target in row[3].values():
                    resolve(target)()
        self._loader.exec_module(module)
        self._finder.restored.discard(spec.name)  # it may be imported afresh
        self._finder.on_import(spec.name)
