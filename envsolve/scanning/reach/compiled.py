"""Which of the repo's builds and submodules the entries need."""

import ast
from collections.abc import Iterator

from envsolve.model.project import ClonedFolder, Evidence, Extension, Submodule
from envsolve.model.project.reach import is_within
from envsolve.probe.uses import ALWAYS, GUARDED, SOMETIMES, dotted
from envsolve.scanning.dependencies.cues import is_for_other_gpu
from envsolve.scanning.dependencies.layout import folder_of, is_under
from envsolve.scanning.dependencies.names import letters
from envsolve.scanning.reach.modules import shared
from envsolve.scanning.reach.reached import Reached, surest
from envsolve.scanning.reach.walk import ImportHit

IN_PYTHON = ("jit", "inline", "runtime")  # the kinds that a file builds when it is run


def home(extension: Extension) -> str:
    return extension.package or folder_of(extension.file)


def surest_imports(
    reached: Reached, extensions: tuple[Extension, ...]
) -> dict[Extension, ImportHit]:
    """Return the surest import of each. Of two copies of a module, an import means the nearer."""
    compiled = [e for e in extensions if e.kind not in IN_PYTHON]
    hits = {extension: list(_by_file(reached, extension)) for extension in extensions}
    for found, gives in (
        (reached.outside, _installs),
        (reached.installable, _is_module),
        (reached.absent, _builds_in_place),
    ):
        names = {hit.name for hit in found}  # far fewer than the imports
        givers = {name: [e for e in compiled if gives(e, name)] for name in names}
        for hit in found:
            copies = givers[hit.name]
            if any(e.kind == "setup" and not e.ffi for e in copies):
                copies = [e for e in copies if not e.ffi]
            if copies:
                nearest = max(copies, key=lambda e: _nearness(e, hit))
                # One package may have several builds, as a setup.py that runs CMake has.
                for other in copies:
                    if home(other) == home(nearest):
                        hits[other].append(hit)
    return {extension: best for extension in hits if (best := surest(hits[extension]))}


def _nearness(extension: Extension, hit: ImportHit) -> tuple[object, ...]:
    place = hit.name if "/" in hit.name else hit.evidence.file
    return extension.asked == "yes", shared(extension.file, place), -extension.file.count("/")


def _installs(extension: Extension, name: str) -> bool:
    names = (*extension.modules, *extension.provides)
    return any(is_within(name, module) for module in names)


def _is_module(extension: Extension, name: str) -> bool:
    """Whether it builds that very module, whose name its folder of sources may have too."""
    return name in extension.modules


def _builds_in_place(extension: Extension, path: str) -> bool:
    """Whether it makes the module that is absent at `path`, or a package of that name."""
    if any(is_under(f"{folder}/{name}", path) for name, folder in extension.placements):
        return True
    if not extension.modules:
        return is_under(path, home(extension)) or folder_of(path) == folder_of(home(extension))
    name = path.rpartition("/")[2]
    near = is_under(path, folder_of(home(extension)))
    if near and name in extension.provides:  # a Makefile may move the package there
        return True
    return any(
        f"/{path}".endswith("/" + module.replace(".", "/")) or (near and name in module.split("."))
        for module in extension.modules
    ) or any(source == f"{path}.pyx" for source in extension.sources)


def _by_file(reached: Reached, extension: Extension) -> Iterator[ImportHit]:
    """Yield each reached file that compiles it, or that loads its library by a path."""
    if extension.kind in IN_PYTHON:
        if (certainty := reached.files.get(extension.file)) is not None:
            certainty = GUARDED if _is_opt_in(reached, extension) else certainty
            yield ImportHit(extension.file, certainty, Evidence(extension.file, extension.line))
        return
    stems = [name.rpartition(".")[2].removeprefix("lib") for name in extension.modules]
    words = [stem if len(stem) > 3 else f"{stem}.so" for stem in stems]
    for file, line in reached.loaders.items():
        text = reached.modules.tree.text(file)
        if is_under(file, home(extension)) or any(word in text for word in words):
            yield ImportHit(file, reached.files[file], Evidence(file, line))


def _is_opt_in(reached: Reached, extension: Extension) -> bool:
    """Whether it is compiled only where an environment variable is set."""
    syntax = reached.modules.tree.syntax(extension.file)
    nodes = list(ast.walk(syntax)) if syntax else []
    values = {dotted(n.targets[0]): n.value for n in nodes if isinstance(n, ast.Assign)}
    for node in (node for node in nodes if isinstance(node, ast.If)):
        if node.body[0].lineno <= extension.line <= (node.body[-1].end_lineno or 0):
            equals = isinstance(node.test, ast.Compare) and isinstance(node.test.ops[0], ast.Eq)
            tested = node.test.left if isinstance(node.test, ast.Compare) and equals else node.test
            match values.get(dotted(tested), tested):
                case ast.Call(read, [_]) if dotted(read).endswith(("getenv", "environ.get")):
                    return True
    return False


def wanted(reached: Reached, extension: Extension, hits: dict[Extension, ImportHit]) -> bool:
    """Whether the entries or the authors' procedure need that build."""
    hit = hits.get(extension)
    if extension.spare:  # a port under another name does not serve an import of the old one
        return extension.ffi and bool(hit and hit.certainty == ALWAYS)
    if extension.asked == "yes" or (hit and (hit.certainty == ALWAYS or extension.other_way)):
        return True
    if any(o.spare and set(o.sources) & set(extension.sources) for o in hits):
        return True  # its fallback is reached, and would compile the same code at the first run
    if hit and hit.certainty == SOMETIMES:
        return not (extension.called_optional or is_for_other_gpu(extension.path.lower()))
    if not reached.entries:
        aside = reached.modules.layout.is_side(f"{home(extension)}/")
        return not aside and extension.asked != "optional" and extension.kind not in IN_PYTHON
    if not hits and extension.asked != "optional" and any(w.is_partial for w in reached.walks):
        return not reached.modules.layout.is_side(extension.file)  # the paper's only compiled code
    # The repo is this package, and a script that merely looks like an entry may not use it all.
    return reached.guessed and home(extension) == "." and extension.kind not in IN_PYTHON


def is_used(reached: Reached, clone: ClonedFolder) -> bool:
    """Whether an entry imports from it, be it fetched yet or not."""
    hit = submodule_import(reached, clone)
    read = (sure for file, sure in reached.files.items() if is_under(file, clone.path))
    return min((*read, hit.certainty if hit else GUARDED)) < GUARDED


def submodule_import(reached: Reached, submodule: Submodule | ClonedFolder) -> ImportHit | None:
    """An import of something in the submodule, by its path or by a name like its own."""
    inside = (hit for hit in reached.absent if is_under(hit.name, submodule.path))
    by_name = (
        hit
        for top, hit in reached.imported.items()
        if _is_named(submodule.path, top) and not reached.modules.is_declared(top)
    )
    return surest((*inside, *by_name))


def is_in_submodule(reached: Reached, module: str) -> bool:
    return any(_is_named(path, module) for path in reached.modules.empty)


def _is_named(submodule: str, module: str) -> bool:
    return letters(submodule.rpartition("/")[2]) == letters(module)
