"""The knowledge base: compatibility facts, each with its source."""

from collections.abc import Set
from typing import Any

from envsolve.kb.schema import dating, diagnosis, naming, packages, sources, toolchain
from envsolve.kb.tables import Declared
from envsolve.model.errors import InputError


class Knowledge(
    toolchain.ToolchainTables,
    packages.PackageTables,
    naming.NamingTables,
    sources.SourceTables,
    diagnosis.DiagnosisTables,
    dating.DatingTables,
):
    """Every table in knowledge/, with the overlays on top."""

    @classmethod
    def declared(cls, *subjects: type) -> list[Declared[Any]]:
        members = (m for subject in subjects or cls.__mro__ for m in vars(subject).values())
        return [member for member in members if isinstance(member, Declared)]

    def checked(self) -> "Knowledge":
        """Load all that solving reads, so that it touches no disk, and check the references."""
        subjects = toolchain.ToolchainTables, packages.PackageTables, sources.SourceTables
        for table in self.declared(*subjects):
            getattr(self, table.attribute)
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
