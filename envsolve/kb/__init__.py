"""The knowledge base: compatibility facts, each with its source."""

from collections.abc import Container, Iterable, Set
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from envsolve.kb.schema import dating, diagnosis, naming, packages, sources, toolchain
from envsolve.kb.schema.frameworks import FrameworkBuild, FrameworkCuda, FrameworkSigns
from envsolve.kb.schema.linux_only import LinuxOnly
from envsolve.kb.tables import Declared, Keyed, Table, Tables, subjects
from envsolve.model.errors import InputError
from envsolve.model.plan import Toolkit
from envsolve.model.values import Platform
from envsolve.model.versions import parse

_FOR_SOLVING = ("toolchain", "packages", "sources")


class Knowledge(Tables):
    """Every table in knowledge/, with the overlays on top."""

    frameworks = Keyed("frameworks", FrameworkSigns)
    framework_builds = Table("framework_builds", FrameworkBuild)
    framework_cudas = Table("framework_cudas", FrameworkCuda)
    torches = Keyed("torch", toolchain.TorchRelease)
    torch_builds = Table("torch_builds", toolchain.TorchBuild)
    torch_variants = Table("torch_variants", toolchain.TorchVariant)
    cudas = Keyed("cuda", toolchain.CudaRelease)
    toolkits = Table("toolkits", toolchain.ToolkitRoute)
    toolkit_parts = Table("toolkit_parts", toolchain.ToolkitPart)
    compilers = Table("compilers", toolchain.CompilerRelease)
    pythons = Keyed("python", toolchain.PythonRelease)
    architectures = Keyed("architectures", toolchain.Architecture)
    gpus = Table("gpus", toolchain.GpuModel)
    breaks = Table("breaks", toolchain.Break)
    pins = Table("pins", toolchain.Pin)
    variables = Table("variables", toolchain.Variable)
    probes = Keyed("probes", toolchain.Probe)
    defaults = Keyed("defaults", toolchain.Default)
    limits = Table("limits", packages.KnownLimit)
    substitutes = Table("substitutes", packages.Substitute)
    undeclared = Table("undeclared", packages.Undeclared)
    cuda_names = Table("cuda_names", packages.NameList)
    replaced_indexes = Table("replaced_indexes", packages.NameList)
    general_channels = Table("general_channels", packages.NameList)
    build_tools = Table("build_tools", packages.BuildTools)
    libraries = Table("libraries", packages.Library)
    companions = Table("companions", packages.CompanionPackage)
    pages = Table("wheel_pages", packages.WheelPage)
    ptx_drivers = Keyed("ptx_drivers", packages.PtxDriver)
    fixes = Table("fixes", packages.FileFix)
    members = Keyed("family", packages.Member)
    gpu_builds = Table("gpu_builds", packages.GpuBuild)
    member_releases = Table("family_releases", packages.MemberRelease)
    wheel_entries = Table("wheels", packages.Wheels)
    imports = Table("imports", naming.KnownDistribution)
    names = Table("names", naming.Alias)
    hazards = Keyed("hazards", sources.HazardRule)
    headers = Table("headers", sources.Header)
    build_imports = Table("build_imports", sources.BuildImport)
    switches = Table("switches", sources.SwitchName)
    removals = Table("removals", sources.Removal)
    framework_removals = Table("framework_removals", sources.Removal)
    linux_only = Table("linux_only", LinuxOnly)
    behaviours = Table("behaviours", sources.Behaviour)
    sonames = Table("sonames", diagnosis.Soname)
    local_modules = Table("local_modules", diagnosis.LocalModules)
    signatures = Table("signatures", diagnosis.Signature)
    release_dates = Keyed("releases", dating.ReleaseDates)
    signs = Table("signs", dating.Sign)
    oldest = Keyed("oldest", toolchain.Default)
    layouts = Table("layouts", toolchain.ToolkitLayout)

    @classmethod
    def declared(cls) -> list[Declared[Any]]:
        return [member for member in vars(Knowledge).values() if isinstance(member, Declared)]

    def checked(self) -> "Knowledge":
        """Read all that solving reads, so that it touches no disk, and check the references."""
        for table in self.declared():
            if subjects().get(table.name) in _FOR_SOLVING:
                self.fetch(table)
        builds = self.torch_builds
        missing: dict[str, Set[object]] = {
            "torch": {b.version for b in builds} - self.torches.keys(),
            "cuda": ({b.cuda for b in builds} | {t.cuda for t in self.toolkits})
            - self.cudas.keys(),
            "python": {p for b in builds for p in b.pythons} - self.pythons.keys(),
            "architectures": {g.sm for g in self.gpus} - self.architectures.keys(),
        }
        for name, keys in missing.items():
            if keys:
                raise InputError(
                    f"the knowledge base refers to {', '.join(sorted(map(str, keys)))}, "
                    f"which its `{name}` table lacks",
                    "Add that entry to your overlay; docs/knowledge.md describes the format.",
                )
        return self

    def default(self, name: str) -> str:
        return self.defaults[name].value

    def parts(
        self, names: Container[str], route: toolchain.ToolkitRoute, platform: str
    ) -> list[str]:
        """Return the packages that add those parts to a toolkit."""
        return [
            spec.replace("{cuda}", route.cuda)
            for part in self.toolkit_parts
            if part.name in names
            and part.origin == route.origin
            and part.when.holds(cuda=route.cuda, platform=platform)
            for spec in part.packages
        ]

    def version_with(self, name: str, build: toolchain.TorchBuild, python: str) -> str:
        """Return a build's torch, torchvision or torchaudio; empty if that Python has none."""
        if name == "torch":
            return build.version
        pythons = getattr(build, f"{name}_pythons")
        version: str = getattr(self.torches[build.version], name)
        return version if pythons is None or python in pythons else ""

    def compiler(self, name: str, version: str) -> toolchain.CompilerRelease | None:
        """Find gcc's entry by its major, and MSVC's by the last toolset that is not newer."""
        own = parse(version)
        known = {parse(c.version): c for c in self.compilers if c.name == name}
        fits = [v for v in known if (v.major == own.major if name == "gcc" else v <= own)]
        return known[max(fits)] if fits else None

    @cached_property
    def wheels(self) -> dict[tuple[str, Platform], packages.Wheels]:
        return {(e.name, platform): e for e in self.wheel_entries for platform in e.platforms}

    def hard_to_build(self, platform: Platform, python: str) -> list[str]:
        """Return the packages that are taken only as wheels, as they have some for this Python."""
        known = self.wheels.items()
        return [name for (name, on), entry in known if on == platform and entry.pythons.get(python)]

    @cached_property
    def removals_by_name(self) -> dict[str, tuple[sources.Removal, str]]:
        """By full dotted name, with the key in the entry's `names`, or none for a whole module."""
        removals = (*self.removals, *self.framework_removals)
        found = {r.module: (r, "") for r in removals if r.kind == "module"}
        for removal in (r for r in removals if r.kind in ("names", "module", "stub")):
            for name in removal.names.keys() - {"*"}:
                if found.get(dotted := f"{removal.module}.{name}", (None, name))[1]:  # no module
                    found[dotted] = removal, name
        return found

    def layout(
        self, toolkit: Toolkit, platform: str, python: str, conda: Iterable[str]
    ) -> toolchain.ToolkitLayout:
        """Return a toolkit's folders, given a recipe's `conda`. An installed one has no `home`."""
        names = {"", *(spec.partition("=")[0] for spec in conda)}
        found = next(
            layout
            for layout in self.layouts
            if layout.origin in ("", toolkit.source)
            and layout.platform in ("", platform)
            and layout.package in names
        )
        home = found.home.format(python=python, major=parse(toolkit.version).major)
        return replace(found, home=home)
