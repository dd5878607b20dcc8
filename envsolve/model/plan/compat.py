"""The old Python names and calls that a plan restores."""

from envsolve.model.project import Evidence
from envsolve.model.values import Value


class Restored(Value, frozen=True):
    """Something that the repo uses, that a planned release lacks, and that setup puts back."""

    name: str
    removed_in: str  # "numpy 1.24"
    evidence: Evidence

    def __str__(self) -> str:
        return f"{self.name}, gone from {self.removed_in} ({self.evidence})"


class Compat(Value, frozen=True, kw_only=True):
    """Every environment gets the entries of removals.toml that only turn an error into a run."""

    restored: tuple[Restored, ...] = ()
    enabled: tuple[str, ...] = ()  # the keys of the further entries that this one gets
