"""The build that runs one of the generators in scanning/generators.py."""

import posixpath

from envsolve.model.project import Extension
from envsolve.model.project.needs import Command
from envsolve.scanning import generators
from envsolve.scanning.builds.found import Found
from envsolve.scanning.builds.sources import Repo, folder_of


def read_generated(repo: Repo, command: Command) -> Found | None:
    folder = generators.WorkingFolder(repo.tree.root, command.folder)
    run = generators.read(command.arguments, folder)
    if run is None:
        return None
    modules = [path.removesuffix(".py") for path in run.outputs if path.endswith(".py")]
    # A folder that holds no code yet can be imported once the modules are in it.
    packages = {folder_of(module) for module in modules if not repo.under(folder_of(module))}
    shipped = not command.installing and all(f"{module}.py" in repo for module in modules)
    extension = Extension(
        kind="generate",
        file=command.path,
        modules=tuple(map(posixpath.basename, modules)),
        sources=run.sources,
        cuda=False,
        needs_toolkit=False,
        provides=tuple(sorted({name for path in packages for name in path.split("/")})),
        spare="the repo holds what it generates" if shipped else "",
        generated=run.outputs,
        placements=tuple((posixpath.basename(module), folder_of(module)) for module in modules),
        lines=((".", (run.way, *run.arguments)),),
    )
    found = Found(extension, conda_packages=set(run.conda_packages))
    found.requirements = dict.fromkeys(run.requirements, command.evidence)
    return found
