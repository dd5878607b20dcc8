"""The paper's own scripts, and what their imports reach."""

from envsolve.project.needs import Evidence
from envsolve.values import Value


class Use(Value, frozen=True):
    """A module from outside the repo, or a name in one, as code uses it: "numpy.float"."""

    name: str
    evidence: Evidence


class Reach(Value, frozen=True, kw_only=True):
    entries: tuple[str, ...] = ()
    files: tuple[str, ...] = ()  # the repo's Python files that the entries import
    uses: tuple[Use, ...] = ()
