"""The knowledge base: compatibility facts, each with its source."""

from collections.abc import Set
from typing import Any

from envsolve.kb.schema.companions import CompanionTables
from envsolve.kb.schema.dating import DatingTables
from envsolve.kb.schema.diagnosis import DiagnosisTables
from envsolve.kb.schema.layouts import LayoutTables
from envsolve.kb.schema.naming import NamingTables
from envsolve.kb.schema.packages import PackageTables
from envsolve.kb.schema.removals import RemovalTables
from envsolve.kb.schema.sources import SourceTables
from envsolve.kb.schema.toolchain import ToolchainTables
from envsolve.kb.tables import Declared
from envsolve.model.errors import InputError


class Knowledge(
    ToolchainTables,
    PackageTables,
    CompanionTables,
    NamingTables,
    SourceTables,
    RemovalTables,
    DiagnosisTables,
    DatingTables,
    LayoutTables,
):
    """Every table in knowledge/, with the overlays on top."""

    @classmethod
    def declared(cls, *subjects: type) -> list[Declared[Any]]:
        members = (m for subject in subjects or cls.__mro__ for m in vars(subject).values())
        return [member for member in members if isinstance(member, Declared)]

    def checked(self) -> "Knowledge":
        """Load all that solving reads, so that it touches no disk, and check the references."""
        for table in self.declared(
            ToolchainTables, PackageTables, CompanionTables, SourceTables, RemovalTables
        ):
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
