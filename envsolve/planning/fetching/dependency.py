"""Reading a dependency's source with the readers, and for the builders, of the user's own repo."""

import re
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.kb.hazards import breaks_build, explain
from envsolve.model.plan import Plan
from envsolve.model.plan.builds import Install
from envsolve.model.plan.packages import Companion
from envsolve.model.project import (
    Builds,
    Evidence,
    Extension,
    Hazard,
    LocalPackage,
    Needs,
    Project,
    Requirement,
)
from envsolve.model.project.readings import Reading
from envsolve.model.versions import admits
from envsolve.output.patches import make_patches
from envsolve.probe.gpu_code import filled
from envsolve.scanning.assertions import asserted_limits
from envsolve.scanning.builds import read_builds
from envsolve.scanning.dependencies import read_package
from envsolve.scanning.imports import imports_in, top_of
from envsolve.scanning.tree import Tree
from envsolve.solver.installs import installs_of
from envsolve.solver.packages.requirements import to_line


class OptionalParts(NamedTuple):
    """What to take of a package, beyond that which a plain `pip install` compiles."""

    opt_in: bool = False  # the extensions that a switch turns on
    jit: bool = False  # a toolkit and patches for what it compiles on first use


class Dependency:
    """The package in `folder` of the tree at `root`. Its docs and its other packages are unread."""

    def __init__(self, root: Path, folder: str, wanted: OptionalParts, kb: Knowledge) -> None:
        self._kb = kb
        self.root, self.folder, self.wanted, self.tree = root, folder, wanted, Tree(root)
        package = LocalPackage(path=folder, evidence=Evidence(folder, 1))
        needs = Needs(local_packages=(package,))
        builds = read_builds(self.tree, needs, self._choose)
        self.builds = replace(builds, extensions=tuple(e for e in builds.extensions if e.built))
        self._project = Project(root=str(root), needs=needs, builds=self.builds)

    def _choose(self, builds: Builds) -> Builds:
        extensions = (replace(e, built=self._is_built(e)) for e in builds.extensions)
        return replace(builds, extensions=tuple(extensions))

    def _is_built(self, extension: Extension) -> bool:
        if extension.is_jit:
            return self.wanted.jit and not extension.spare
        usual = [e.pattern for e in self._kb.switches if e.role in ("always", "architecture")]
        gated = extension.options or any(
            not any(re.search(pattern, name.upper()) for pattern in usual)
            for name, _ in extension.switches
        )
        return extension.package == self.folder and (self.wanted.opt_in or not gated)

    def _text(self, name: str) -> str:
        path = name if self.folder == "." else f"{self.folder}/{name}"
        return self.tree.text(path) if path in self.tree else ""

    @cached_property
    def compiles(self) -> Literal["cuda", "c++", "none"]:
        extensions = self.builds.extensions
        if any(extension.needs_toolkit for extension in extensions):
            return "cuda"
        return "c++" if extensions else "none"

    @cached_property
    def isolated(self) -> bool:
        """Whether an installer can build it alone: it declares its needs, and none is torch."""
        declared = self._text("pyproject.toml").partition("[build-system]")[2].partition("\n[")[0]
        imported = {top_of(item.module) for item in imports_in(self._text("setup.py"))}
        if re.search(r"""["']torch\b""", declared) or imported & {"torch", "pip"}:
            return False
        undeclared = (r for r in self.builds.requirements if r.name != "setuptools")
        return bool(declared) or not (self.builds.extensions and any(undeclared))

    def reading(self, name: str, url: str, version: str) -> Reading:
        requires = (*self.builds.requirements, *read_package(self.tree, self.folder)[1])
        return Reading(
            name=name,
            url=url,
            version=version,
            compiles=self.compiles,
            isolated=self.isolated,
            requires=tuple(
                dict.fromkeys(_line(r) for r in requires if r.name not in ("torch", name))
            ),
            conda=self.builds.conda_packages,
            limits=tuple(map(to_line, asserted_limits(self.tree))),
        )

    def _breaking(self, remedy: str, plan: Plan) -> list[Hazard]:
        rules = self._kb.hazards
        hazards = (h for h in self.builds.hazards if h.active and h.remedy == remedy)
        return [h for h in hazards if breaks_build(h, plan.toolchain, rules)]

    def obstacle(self, plan: Plan) -> str:
        """Return why it cannot be built with the plan's toolchain, whatever is patched."""
        for bound in self.builds.torch_min:
            if plan.torch and not admits(bound.spec, plan.torch.version):
                return f"{bound.evidence} includes a header that needs torch{bound.spec}"
        for hazard in self._breaking("none", plan):
            why = explain(hazard, self._kb.hazards).rstrip(".")
            return f"{hazard.file}:{hazard.line} cannot be patched: {why}"
        return ""

    def patches(self, plan: Plan) -> tuple[tuple[str, str], ...]:
        made = make_patches(
            self.root, self._breaking("patch", plan), plan.toolchain, self._kb.hazards
        )
        return tuple((patch.name, patch.diff.decode("latin-1")) for patch in made)

    def installs(self, companion: Companion, plan: Plan) -> tuple[Install, ...]:
        """Return its builds, with the `-e`, options and variables that the plan gives it."""
        editable = bool(companion.install and companion.install.editable)
        package = replace(self._project.needs.local_packages[0], editable=editable)
        extensions = [e for e in self.builds.extensions if e.package]
        env = {
            name: filled(value, plan.arch_list)
            for extension in extensions
            for name, value in extension.switches
        }
        # An option that this revision does not read would stop its script.
        script = self._text("setup.py")
        options = tuple(o for o in companion.options if o.partition("=")[0].lstrip("-") in script)
        extensions = [replace(e, options=(*options, *e.options)) for e in extensions]
        project = replace(
            self._project,
            needs=Needs(local_packages=(package,)),
            builds=replace(self.builds, extensions=tuple(extensions)),
        )
        return tuple(
            replace(install, env=tuple((env | dict(companion.env)).items()))
            for install in installs_of(project, plan.platform)
        )


def _line(requirement: Requirement) -> str:
    return to_line(requirement) + (requirement.marker and f" ; {requirement.marker}")
