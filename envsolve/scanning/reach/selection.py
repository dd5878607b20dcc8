"""What is required and what is left out, by what the entries reach and by the user's flags."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from envsolve.model.project import (
    Builds,
    ClonedFolder,
    Evidence,
    Extension,
    LeftOut,
    LocalPackage,
    Needs,
    Reach,
    Requirement,
    Submodule,
    Use,
)
from envsolve.model.project.reach import Certainty
from envsolve.probe.uses import GUARDED
from envsolve.scanning.dependencies.layout import folder_of, is_under
from envsolve.scanning.dependencies.names import normal
from envsolve.scanning.reach import compiled, programs
from envsolve.scanning.reach.entries import path_in, unmatched
from envsolve.scanning.reach.modules import Modules, join
from envsolve.scanning.reach.packages import UsedPackages, why_optional
from envsolve.scanning.reach.reached import Reached
from envsolve.scanning.reach.walk import ImportHit

_CERTAINTIES: tuple[Certainty, ...] = ("always", "sometimes", "guarded")


class Flag:
    """The values of --extra or --skip. Each must match something."""

    def __init__(self, name: str, values: Sequence[str], modules: Modules) -> None:
        self.name, self.values = name, tuple(values)
        self._paths = {value: path for value in values if (path := path_in(modules, value))}
        self._offered: set[str] = set()
        self._matched: set[str] = set()

    @property
    def paths(self) -> set[str]:
        """The paths among the values, but for the root: that stands for the package built there."""
        return set(self._paths.values()) - {"."}

    def matches(self, names: Iterable[str], paths: Sequence[str] = ()) -> bool:
        """Whether a part with these names, or at these paths, is meant. The first is shown."""
        names = list(filter(None, names))
        self._offered.update([*paths, *names][:1])
        found = {value for value in self.values if normal(value) in map(normal, names)}
        for value, folder in self._paths.items():
            if any(path == folder or (folder != "." and is_under(path, folder)) for path in paths):
                found.add(value)
        self._matched |= found
        return bool(found)

    def check(self, problem: str) -> None:
        for value in self.values:
            if value not in self._matched:
                raise unmatched(self.name, value, problem, self._offered)


class Selector:
    """Decides which packages, builds and submodules are required."""

    def __init__(
        self,
        modules: Modules,
        needs: Needs,
        entry: Sequence[str],
        extra: Sequence[str],
        skip: Sequence[str],
        merged: Sequence[str] = (),
    ) -> None:
        """Apply the flags. `merged` are the subprojects that --extra has made part of `needs`."""
        self._merged = merged
        self._modules, self._needs, self._entry = modules, needs, tuple(entry)
        self._extra, self._skip = Flag("--extra", extra, modules), Flag("--skip", skip, modules)
        self.reached = Reached(modules, needs, entry, self._skip.paths)
        self._left_out = list(self.reached.left_out)
        self._packages = UsedPackages(self.reached, needs)

    def choose(self, builds: Builds) -> Builds:
        """Return the builds with `built` and `needed` set."""
        hits = compiled.surest_imports(self.reached, builds.extensions)
        # Of two builds in one folder, the one that is no spare says why the folder is left out.
        ordered = sorted(builds.extensions, key=lambda extension: bool(extension.spare))
        built = {extension: self._builds(extension, hits) for extension in ordered}
        return replace(
            builds,
            extensions=tuple(replace(e, built=built[e]) for e in builds.extensions),
            submodules=tuple(replace(s, needed=self._fetches(s)) for s in builds.submodules),
        )

    def _builds(self, extension: Extension, hits: dict[Extension, ImportHit]) -> bool:
        callers = Reach(files=tuple(self.reached.files)).callers(extension)
        names, paths = _names(extension), (extension.path, extension.file, *callers)
        wanted = self._extra.matches(names, paths) or compiled.wanted(self.reached, extension, hits)
        hit = hits.get(extension)
        if self._skip.matches(names, paths):
            self._skipped(extension.path, hit, names, wanted=wanted)
            return False
        if wanted and not extension.built and hit and hit.certainty < GUARDED:
            why = f"{hit.evidence} needs it, but setup cannot tell how it is built"
            self._left_out.append(LeftOut(extension.path, why, cause="manual", modules=names))
        elif not wanted and extension.kind != "runtime":
            why = extension.spare or why_optional(hit)
            beside = extension.way == "cmake" and extension.spare and extension.asked
            name = extension.file if beside else extension.path  # its folder is built, by pip
            self._left_out.append(LeftOut(name, why, modules=names))
        return wanted and extension.built

    def _fetches(self, submodule: Submodule) -> bool:
        hit = compiled.submodule_import(self.reached, submodule)
        names = (submodule.path.rpartition("/")[2],)
        wanted = self._extra.matches(names, [submodule.path])
        wanted |= any(is_under(path, submodule.path) for path in self._needs.awaited)
        return wanted or bool(hit and hit.certainty < GUARDED)

    def _is_cloned(self, clone: ClonedFolder) -> bool:
        names = (clone.path.rpartition("/")[2],)
        wanted = self._extra.matches(names, [clone.path]) or compiled.is_used(self.reached, clone)
        if skipped := self._skip.matches(names, [clone.path]):
            hit = compiled.submodule_import(self.reached, clone)
            self._skipped(clone.path, hit, names, wanted=wanted)
        return wanted and not skipped

    def _skipped(
        self, name: str, hit: ImportHit | None, modules: Sequence[str], *, wanted: bool
    ) -> None:
        needed = hit.certainty < GUARDED if hit else wanted and not self.reached.entries
        why = f"--skip names it, though {hit.evidence} needs it" if hit and needed else ""
        self._left_out.append(LeftOut(name, why or "--skip names it", needed, "skip", (*modules,)))

    def finish(self, builds: Builds) -> tuple[Needs, Builds, Reach]:
        """Return what is required and reached. `builds` is what their reader made of `choose`."""
        reached, needs = self.reached, self._needs
        built = {n.partition(".")[0] for e in builds.extensions for n in (*e.modules, *e.provides)}
        needed = {top for top, hit in reached.imported.items() if hit.certainty < GUARDED} - built
        unknown = (top for top in needs.unknown_imports if top in needed)
        local_packages = tuple(self._local_packages(builds))
        requirements = tuple(self._requirements(built))
        # A pin of what is no longer installed by name still holds if a dependency brings it.
        unused = {r.name for r in requirements if r.optional}
        pins = (r for r in needs.requirements if r.name in unused and r.spec and not r.optional)
        required = {r.name for r in requirements} - unused
        indexes = (i for i in needs.indexes if not i.serves or required.intersection(i.serves))
        needs = replace(
            needs,
            indexes=tuple(replace(index, serves=()) for index in indexes),
            constraints=(*needs.constraints, *pins),
            requirements=requirements,
            conda_packages=tuple(filter(self._is_kept, needs.conda_packages)),
            statements=(*needs.statements, *self._packages.python_limits()),
            local_packages=local_packages,
            clones=tuple(filter(self._is_cloned, needs.clones)),
            python_path=(*needs.python_path, *self._python_path(builds, local_packages)),
            unknown_imports=tuple(unknown),
            uses_torch=needs.uses_torch or any("torch" in name for name in self._packages.imports),
        )
        builds = replace(
            builds,
            submodules=tuple(map(self._submodule, builds.submodules)),
            requirements=tuple(filter(self._is_kept, builds.requirements)),
        )
        for name in needs.extras:
            self._extra.matches([name])
        for folder in needs.subprojects:
            self._left_out.append(LeftOut(folder, "it has dependencies of its own"))
        self._extra.matches((), [*needs.subprojects, *self._merged])
        self._skip.matches((), [*reached.entries, *sorted(self._skip.paths)])
        self._extra.check("is no extra, optional package or build of this repo")
        self._skip.check("is no package, build or path of this repo")
        return needs, builds, self._reach()

    def _requirements(self, built: set[str]) -> Iterator[Requirement]:
        for r in (*self._needs.requirements, *self._packages.unlisted(built)):
            hit = self._packages.imports.get(r.name)
            modules = (hit.name,) if hit else ()
            names = (r.name, *modules, self._modules.names.family(r.name))
            why = "" if self._extra.matches((*names, *r.in_extras)) else self._packages.why_not(r)
            if self._skip.matches(names):
                self._skipped(r.name, hit, modules, wanted=not why)
                continue
            if why:
                self._left_out.append(LeftOut(r.name, why, modules=modules))
            yield replace(self._packages.pinned(r), optional=bool(why))

    def _is_kept(self, requirement: Requirement) -> bool:
        if skipped := self._skip.matches([requirement.name, requirement.conda_name]):
            self._skipped(requirement.name, None, (), wanted=False)
        return not skipped

    def _local_packages(self, builds: Builds) -> Iterator[LocalPackage]:
        packages = {package.path: package for package in self._needs.local_packages}
        if self.reached.libraries:
            at = Evidence(self.reached.libraries[0].entry, 1)
            packages.setdefault(".", LocalPackage(path=".", evidence=at))
        built = {e.package for e in builds.extensions}
        lacking = {folder for walk in self.reached.walks for folder in walk.lacking.values()}
        for command in self._needs.commands:
            path = command.path if command.kind == "pip" else folder_of(command.path)
            known = path in packages or path in built or not self._modules.layout.is_project(path)
            if command.kind in ("pip", "script") and command.optional and not known:
                used = not lacking.isdisjoint((path, f"{path}/src"))
                if self._extra.matches([path.rpartition("/")[2]], [path]) or used:
                    at = command.evidence
                    packages[path] = LocalPackage(path=path, editable=True, evidence=at)
                else:
                    self._left_out.append(LeftOut(path, f"{command.evidence} has it as optional"))
        for path, package in packages.items():
            own = [e for e in builds.extensions if e.package == path]
            names = [path.rpartition("/")[2], *(name for e in own for name in e.provides)]
            if not self._skip.matches(names, [path]):
                yield package
            elif not own:
                hits = (h for top, h in self.reached.imported.items() if top in names)
                self._skipped(path, next(hits, None), names, wanted=True)

    def _python_path(self, builds: Builds, installed: Iterable[LocalPackage]) -> Iterator[str]:
        """The folders in which an entry's imports lie, and which nothing puts on its path."""
        served = {name for e in builds.extensions if e.built for name in _names(e)}
        roots = {package.path for package in installed} - {"."}
        lacking = (pair for walk in self.reached.walks for pair in walk.lacking.items())
        for folder in dict.fromkeys(folder for module, folder in lacking if module not in served):
            inside = self._modules.is_package(folder)
            harmful = folder != "." and self._modules.hides_standard(folder)
            harmful = harmful or self._hides_bare_folder(folder)
            if not (inside or harmful or folder in roots or folder in self._needs.python_path):
                yield folder

    def _hides_bare_folder(self, folder: str) -> bool:
        """A package anywhere on the path wins over an entry's folder that has no __init__.py."""
        tree = self._modules.tree
        homes = {folder_of(start.entry) for start in self.reached.starts} - {folder}
        bare = {
            folder_of(file) for file in tree.python_files if folder_of(folder_of(file)) in homes
        }
        return any(
            join(folder, f"{each.rpartition('/')[2]}/__init__.py") in tree
            for each in bare
            if f"{each}/__init__.py" not in tree
        )

    def _submodule(self, submodule: Submodule) -> Submodule:
        hit = compiled.submodule_import(self.reached, submodule)
        names = (submodule.path.rpartition("/")[2].replace("-", "_"),)
        if self._skip.matches(names, [submodule.path]):
            self._skipped(submodule.path, hit, names, wanted=submodule.needed)
            return replace(submodule, needed=False)
        if not submodule.needed:
            self._left_out.append(LeftOut(submodule.path, why_optional(hit), modules=names))
        return submodule

    def _reach(self) -> Reach:
        reached = self.reached
        uses: dict[tuple[str, str], ImportHit] = {}
        every = (*reached.outside, *(hit for walk in reached.walks for hit in walk.uses))
        for hit in sorted(every, key=lambda hit: hit.certainty):
            uses.setdefault((hit.name, hit.evidence.file), hit)
        left_out: dict[str, LeftOut] = {}
        for item in sorted(self._left_out, key=lambda item: not item.required):
            left_out.setdefault(item.name, item)
        steps = (c.text for c in self._needs.commands if c.reason == "script")
        scripts = [word for text in steps for word in text.split() if word in self._modules.tree]
        return Reach(
            entries=reached.entries,
            files=tuple(sorted(reached.files)),
            uses=tuple(map(_use, uses.values())),
            starts=reached.starts,
            providers=tuple((name, _use(hit)) for name, hit in self._packages.imports.items()),
            programs=programs.named_in(self._modules.tree, [*sorted(reached.files), *scripts]),
            python_2=tuple(reached.python_2()),
            left_out=tuple(left_out.values()),
            flags=(self._entry, self._extra.values, self._skip.values),
        )


def _use(hit: ImportHit) -> Use:
    return Use(hit.name, hit.evidence, _CERTAINTIES[hit.certainty])


def _names(extension: Extension) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*extension.provides, *extension.modules)))
