"""Old ways of calling a library, which a dotted name alone does not show."""

from envsolve.model.project.needs import Evidence
from envsolve.model.values import Value

FILE_TIMES = "the times of its files"  # the one basis of a date that is no guess from the contents


class OldCall(Value, frozen=True):
    removal: str  # the key of its entry in removals.toml
    name: str  # which of that entry's names
    evidence: Evidence
