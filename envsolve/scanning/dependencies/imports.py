"""The third-party modules that a repo imports anywhere. `reach` says which are required."""

import re
from collections.abc import Sequence

from envsolve.model.project import Evidence
from envsolve.scanning.dependencies import procedure
from envsolve.scanning.dependencies.findings import Findings
from envsolve.scanning.dependencies.layout import name_of
from envsolve.scanning.dependencies.names import letters
from envsolve.scanning.imports import top_of

_BUILT_NAME = re.compile(r"""(?:name ?= ?|Extension\(\s{0,80}|_module\()["']?([A-Za-z_][\w-]*)""")


def third_party(found: Findings, notebooks: Sequence[str] = ()) -> dict[str, Evidence]:
    """Return the first import of each top-level module that is neither Python's nor the repo's."""
    first: dict[str, Evidence] = {}
    for path in sorted((*found.tree.python_files, *notebooks), key=found.layout.is_side):
        for item in found.tree.imports(path):
            top = top_of(item.module)
            builds = top in ("setuptools", "wheel") and path.endswith("setup.py")
            if not (item.level or builds or top == "google.colab"):
                first.setdefault(top, Evidence(path, item.line))
    own = _own_modules(found, set(first) - {"torch"})
    return {
        top: evidence
        for top, evidence in first.items()
        if top.replace(".", "").isidentifier() and not (top in own or found.names.is_standard(top))
    }


def _own_modules(found: Findings, modules: set[str]) -> set[str]:
    """Return those that the repo may hold, fetch or build, whatever `sys.path` is."""
    tree = found.tree
    held: set[str] = set()
    built: set[str] = set()
    for path in tree.files:
        if path.endswith((".py", ".pyx")):
            held.update(part.partition(".")[0] for part in path.split("/"))
        is_builder = path.endswith(("setup.py", "CMakeLists.txt"))
        if is_builder or (path.endswith(".py") and "ext_modules" in tree.text(path)):
            built.update(map(letters, _BUILT_NAME.findall(tree.text(path))))
    folders = [*found.layout.submodules, *(package.path for package, _ in found.locals)]
    folders += [clone.path for clone in procedure.cloned_folders(found)]
    fetched = {letters(name_of(folder)) for folder in folders}
    packages = fetched | set(map(letters, found.own))
    own = set()
    for module in modules:
        plain = letters(module)
        alike = plain in built or (len(plain) > 5 and any(name.endswith(plain) for name in fetched))
        if module in held or plain in packages or (alike and module not in found.names.by_module):
            own.add(module)
    return own
