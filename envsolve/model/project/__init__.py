"""What a repo needs, as the scanner read it. Paths are relative to the repo, with `/`."""

import datetime

from envsolve.model.project.builds import Builds as Builds
from envsolve.model.project.builds import Edit as Edit
from envsolve.model.project.builds import Extension as Extension
from envsolve.model.project.builds import ExtensionKind as ExtensionKind
from envsolve.model.project.builds import Hazard as Hazard
from envsolve.model.project.builds import HazardKind as HazardKind
from envsolve.model.project.builds import JitCall as JitCall
from envsolve.model.project.builds import JitFile as JitFile
from envsolve.model.project.builds import Span as Span
from envsolve.model.project.builds import Submodule as Submodule
from envsolve.model.project.needs import ClonedFolder as ClonedFolder
from envsolve.model.project.needs import Command as Command
from envsolve.model.project.needs import Evidence as Evidence
from envsolve.model.project.needs import Index as Index
from envsolve.model.project.needs import LocalPackage as LocalPackage
from envsolve.model.project.needs import Locked as Locked
from envsolve.model.project.needs import Needs as Needs
from envsolve.model.project.needs import Requirement as Requirement
from envsolve.model.project.needs import Statement as Statement
from envsolve.model.project.reach import LeftOut as LeftOut
from envsolve.model.project.reach import Reach as Reach
from envsolve.model.project.reach import Start as Start
from envsolve.model.project.reach import Use as Use
from envsolve.model.values import Value

LICENCE = "its licence of "  # the start of the weakest basis of a date: a fork keeps its licence


class OldCall(Value, frozen=True):
    """An old way of calling a library, which a dotted name alone does not show."""

    removal: str  # the key of its entry in removals.toml
    name: str  # which of that entry's names
    evidence: Evidence


class ChangedUse(Value, frozen=True):
    """A line whose meaning a release changed."""

    behaviour: str  # the key of its entry in behaviours.toml
    evidence: Evidence
    is_older: bool = False  # whether git says that the line was written before that release


class Project(Value, frozen=True, kw_only=True):
    root: str  # the repo's folder on this machine
    named_file: str = ""  # the dependency file in it that the user chose, if any
    date: datetime.date | None = None  # when the authors last worked on it
    date_basis: str = ""  # what gave the date, where the history did not: "torch==1.7.1"
    needs: Needs = Needs()
    locked: tuple[Locked, ...] = ()  # the versions in the authors' lock, if they have one
    builds: Builds = Builds()
    reach: Reach = Reach()
    old_calls: tuple[OldCall, ...] = ()
    changed_uses: tuple[ChangedUse, ...] = ()

    @property
    def builds_cuda(self) -> bool:
        """Whether it compiles CUDA code, as far as can be seen or absent submodules suggest."""
        absent = {s.path for s in self.builds.submodules}
        return any(e.cuda for e in self.builds.extensions) or any(
            p.path in absent for p in self.needs.local_packages
        )
