"""Which of the repo's requirements the entries need."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from envsolve.model.project import Evidence, Needs, Requirement, Statement
from envsolve.model.project.reach import is_within
from envsolve.model.specs import overlap
from envsolve.probe.uses import ALWAYS, GUARDED, SOMETIMES
from envsolve.scanning.dependencies.imports import removed_modules, top_of
from envsolve.scanning.reach import compiled
from envsolve.scanning.reach.modules import is_under
from envsolve.scanning.reach.survey import Survey
from envsolve.scanning.reach.walk import Hit

_ASSERTS = re.compile(
    r"""(?m)^assert (\w+)\.__version__ ?== ?["'](\d+(?:\.\d+)+)["'] *(?:[,#]|$)"""
)


def why_optional(hit: Hit | None) -> str:
    if hit is None:
        return "no entry imports it"
    how = "runs without it" if hit.certainty == GUARDED else "imports it only in some runs"
    return f"{hit.evidence} {how}"


class Packages:
    def __init__(self, survey: Survey, needs: Needs) -> None:
        self._survey, self._modules, self._needs = survey, survey.modules, needs
        self.imports: dict[str, Hit] = {}  # each distribution's surest, named by its top module
        # One package's module may be another's front, as torch.utils.tensorboard is.
        fronts = [module for module in survey.modules.names.by_module if "." in module]
        behind = ((m, h) for m in fronts for h in survey.outside if is_within(h.name, m))
        for top, hit in sorted((*survey.imported.items(), *behind), key=lambda p: p[1].certainty):
            if name := survey.modules.provider(top):
                self.imports.setdefault(name, hit._replace(name=top))
        self._asserted = dict(self._assertions())
        requirements = needs.requirements
        self._dumps = needs.dumps
        # One command of the docs may install a package along with the pins that it needs.
        self._lines = {r.evidence for r in requirements if r.found == "docs" and self._is_used(r)}

    def unlisted(self, built: set[str]) -> Iterator[Requirement]:
        """A folder of the repo hides a package of its name only from a script that can see it."""
        listed = {r.name for r in self._needs.requirements}
        for name, hit in self.imports.items():
            known = self._modules.names.distributions.get(name)
            own = hit.name in (*built, "torch") or compiled.is_in_submodule(self._survey, hit.name)
            if known and not own and name not in listed:
                yield Requirement(
                    name=name, url=known.url, found="imported", optional=True, evidence=hit.evidence
                )

    def pinned(self, r: Requirement) -> Requirement:
        """With the version that the entries' code asserts, if it asserts one."""
        spec, evidence = self._asserted.get(r.name, ("", r.evidence))
        tied = r.url or r.name.startswith("torch")  # the GPU has a say in those
        return replace(r, spec=spec, evidence=evidence) if spec and not tied else r

    def _assertions(self) -> Iterator[tuple[str, tuple[str, Evidence]]]:
        for file in (file for file, certainty in self._survey.files.items() if certainty == ALWAYS):
            text = self._modules.tree.text(file)
            for match in _ASSERTS.finditer(text) if "__version__" in text else ():
                at = Evidence(file, text.count("\n", 0, match.start()) + 1)
                yield self._modules.provider(match[1]), (f"=={match[2]}", at)

    def why_not(self, r: Requirement) -> str:
        """Why it is left out. Empty for one that is required."""
        hit = self.imports.get(r.name)
        if not r.optional:
            return "" if hit else self._why_unused(r)
        if self._is_used(r) or (r.spec and r.evidence in self._lines and not hit):
            return ""
        return (
            f"it is in the extra {r.in_extras[0]}" if r.in_extras and not hit else why_optional(hit)
        )

    def _is_used(self, r: Requirement) -> bool:
        """A small package is cheaper to install than to miss, even if it is imported late."""
        hit = self.imports.get(r.name)
        if hit is None or r.spec == "==0.0.0":
            return False
        small = not (self._modules.is_heavy(hit.name) or r.url)
        return hit.certainty <= (SOMETIMES if small else ALWAYS)

    def _why_unused(self, r: Requirement) -> str:
        """A large package that is listed, but only for a subproject or by a `pip freeze`."""
        modules, homes = self._modules, self._needs.subprojects
        known = modules.names.distributions.get(modules.names.family(r.name))
        dumped = r.evidence.file in self._dumps and bool(self._survey.entries)
        if not (known and known.heavy and (homes or dumped)):
            return ""
        names = "|".join(known.modules or [known.name.replace("-", "_")])
        users = [file for file in modules.files if re.search(names, modules.tree.text(file))]
        if not self._survey.files.keys().isdisjoint(users):
            return ""  # as in `enable_xformers()`: a dependency imports it
        found = [next((home for home in homes if is_under(file, home)), "") for file in users]
        if found and all(found):
            return f"only {found[0]} imports it"
        return f"{r.evidence.file} lists a whole environment, and no entry uses it" * dumped

    def python_limits(self) -> Iterator[Statement]:
        """For modules that Python has dropped. Authors who ask for a later one have a stand-in."""
        stated = [s.spec for s in self._needs.statements if s.name == "python"]
        removed = removed_modules()
        for hit in self._survey.outside:
            version = hit.certainty == ALWAYS and removed.pop(top_of(hit.name), "")
            if version and all(overlap(f"<{version}", other) for other in stated):
                yield Statement(
                    name="python", spec=f"<{version}", strength="enforced", evidence=hit.evidence
                )
