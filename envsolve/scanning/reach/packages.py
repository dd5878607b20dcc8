"""Which of the repo's requirements the entries need."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from envsolve.model import lazy
from envsolve.model.project import Evidence, Needs, Requirement, Statement
from envsolve.model.project.reach import is_within
from envsolve.model.versions import overlap
from envsolve.probe.uses import ALWAYS, GUARDED, SOMETIMES
from envsolve.scanning.dependencies.layout import is_under
from envsolve.scanning.dependencies.names import modules_of
from envsolve.scanning.imports import top_of
from envsolve.scanning.reach import compiled, entries, extras
from envsolve.scanning.reach.reached import Reached
from envsolve.scanning.reach.walk import ImportHit

_ASSERTS = lazy.compile(
    r"""(?m)^assert (\w+)\.__version__ ?== ?["'](\d+(?:\.\d+)+)["'] *(?:[,#]|$)"""
)


def why_optional(hit: ImportHit | None) -> str:
    if hit is None:
        return "no entry imports it"
    how = "runs without it" if hit.certainty == GUARDED else "imports it only in some runs"
    return f"{hit.evidence} {how}"


class UsedPackages:
    def __init__(self, reached: Reached, needs: Needs) -> None:
        self._reached, self._modules, self._needs = reached, reached.modules, needs
        self.imports: dict[str, ImportHit] = {}  # each distribution's surest, by its top module
        # One package's module may be another's front, as torch.utils.tensorboard is.
        fronts = [module for module in reached.modules.names.by_module if "." in module]
        behind = ((m, h) for m in fronts for h in reached.outside if is_within(h.name, m))
        for top, hit in sorted((*reached.imported.items(), *behind), key=lambda p: p[1].certainty):
            if name := reached.modules.provider(top):
                self.imports.setdefault(name, hit._replace(name=top))
        self._asserted = dict(self._assertions())
        self._brought = extras.of_commands(reached, needs) - set(needs.extras)
        self._named = {w for path in reached.entries for w in entries.argument_words(needs, path)}
        self._dumps = needs.dumps
        # One command of the docs may install a package along with the pins that it needs.
        self._lines = {
            r.evidence for r in needs.requirements if r.found == "docs" and self._is_used(r)
        }

    def unlisted(self, built: set[str]) -> Iterator[Requirement]:
        """Yield the imported packages whose names the repo has too, out of the entries' sight."""
        listed = {r.name for r in self._needs.requirements}
        for name, hit in self.imports.items():
            known = self._modules.names.distributions.get(name)
            own = hit.name in (*built, "torch") or compiled.is_in_submodule(self._reached, hit.name)
            if known and not own and name not in listed:
                yield Requirement(
                    name=name, url=known.url, found="imported", optional=True, evidence=hit.evidence
                )

    def pinned(self, r: Requirement) -> Requirement:
        """Return it with the version that the entries' code asserts, if it asserts one."""
        spec, evidence = self._asserted.get(r.name, ("", r.evidence))
        is_fixed = r.url or r.name.startswith("torch")  # the GPU has a say in those
        return replace(r, spec=spec, evidence=evidence) if spec and not is_fixed else r

    def _assertions(self) -> Iterator[tuple[str, tuple[str, Evidence]]]:
        for file, certainty in self._reached.files.items():
            text = self._modules.tree.text(file) if certainty == ALWAYS else ""
            for match in _ASSERTS.finditer(text) if "__version__" in text else ():
                at = Evidence(file, text.count("\n", 0, match.start()) + 1)
                yield self._modules.provider(match[1]), (f"=={match[2]}", at)

    def why_not(self, r: Requirement) -> str:
        """Return why it is left out; empty if it is required."""
        hit = self.imports.get(r.name)
        if not r.optional:
            return "" if hit else self._why_unused(r)
        if (
            r.name in self._brought
            or self._is_used(r)
            or (r.spec and r.evidence in self._lines and not hit)
        ):
            return ""
        if r.in_extras and not hit:
            return f"it is in the extra {r.in_extras[0]}"
        return why_optional(hit)

    def _is_used(self, r: Requirement) -> bool:
        """Whether an entry needs it. A late import does if it is small, or a command names it."""
        hit = self.imports.get(r.name)
        if hit is None or r.spec == "==0.0.0":
            return False
        small = not (self._modules.is_heavy(hit.name) or r.url)
        return hit.certainty <= (SOMETIMES if small or hit.name in self._named else ALWAYS)

    def _why_unused(self, r: Requirement) -> str:
        """Return why a large package is left out, if only a subproject or a dump wants it."""
        modules, homes = self._modules, self._needs.subprojects
        known = modules.names.distributions.get(modules.names.family(r.name))
        told = r.name in self._brought or re.search(
            rf"pip3? install .*\b{re.escape(r.name)}\b", modules.tree.readme.replace("_", "-")
        )
        dumped = r.evidence.file in self._dumps and bool(self._reached.entries) and not told
        if not (known and known.heavy and (homes or dumped)):
            return ""
        names = "|".join(modules_of(known))
        users = [f for f in modules.tree.python_files if re.search(names, modules.tree.text(f))]
        if not self._reached.files.keys().isdisjoint(users):
            return ""  # as in `enable_xformers()`: a dependency imports it
        found = [next((home for home in homes if is_under(file, home)), "") for file in users]
        if found and all(found):
            return f"only {found[0]} imports it"
        return (
            f"{r.evidence.file} lists a whole environment, and no entry uses it" if dumped else ""
        )

    def python_limits(self) -> Iterator[Statement]:
        """Yield a limit for each imported module that Python dropped, unless the authors differ."""
        stated = [s.spec for s in self._needs.statements if s.name == "python"]
        removed = dict(self._modules.names.removed)
        for hit in self._reached.outside:
            version = hit.certainty == ALWAYS and removed.pop(top_of(hit.name), "")
            if version and all(overlap(f"<{version}", other) for other in stated):
                yield Statement(
                    name="python", spec=f"<{version}", strength="enforced", evidence=hit.evidence
                )
