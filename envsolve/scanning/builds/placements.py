"""Where the repo's code expects a compiled module to lie."""

import posixpath
from collections.abc import Iterator

from envsolve.model.project import Extension
from envsolve.model.project.builds import Placement
from envsolve.scanning.builds.sources import Repo, SourceFile, folder_of, inside


def placements(repo: Repo, extension: Extension) -> tuple[Placement, ...]:
    """Return the folders near its script from which code imports a module as if it were there.

    Authors build in place, or copy the library by hand, and then write `from . import ops`.
    """
    home = folder_of(extension.file)
    found = set()
    for module in extension.modules:
        package, _, name = module.rpartition(".")
        for source in repo.python_with(name):
            for folder in _folders(repo, source, name, home):
                near = inside(folder, home) or folder == folder_of(home)
                taken = posixpath.normpath(f"{folder}/{name}")
                fits = f"/{folder}".endswith(f"/{package.replace('.', '/')}") or not package
                fits = (fits or folder == home) and f"{folder}.py" not in repo
                if near and fits and f"{taken}.py" not in repo and not _is_package(repo, taken):
                    found.add((name, folder))
    return tuple(sorted(p for p in found if (p[0], folder_of(p[1])) not in found))


def _is_package(repo: Repo, folder: str) -> bool:
    return any(path.endswith(".py") for path in repo.under(folder))


def _folders(repo: Repo, source: SourceFile, name: str, home: str) -> Iterator[str]:
    for module, level, alias in source.imports:
        parts = [*filter(None, module.split(".")), *alias.name.split(".")]
        # In `from .a import a`, the first may be the module or its package.
        for cut in (-1, -2)[: len(parts)]:
            if parts[cut] == name:
                yield from _folder(repo, source.path, level, parts[:cut])
                if not level:  # sys.path may hold any folder on the way to the script
                    yield from _folder(repo, f"{home}/", 0, parts[:cut])


def _folder(repo: Repo, importer: str, level: int, above: list[str]) -> Iterator[str]:
    if level:
        yield posixpath.normpath(posixpath.join(importer, *[".."] * level, *above))
    elif above:
        bases = importer.removeprefix("./").split("/")[:-1]
        for depth in range(len(bases), -1, -1):
            if repo.under("/".join([*bases[:depth], above[0]])):
                yield "/".join([*bases[:depth], *above])
                return
