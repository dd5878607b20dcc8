"""Writing a plan as files that work without envsolve, and reading it back."""

from envsolve.model.stored import PLAN_FILE
from envsolve.output.folder import (
    as_stored,
    busy,
    contents,
    emit,
    locks,
    outdated,
    plan_text,
    stale,
    stale_locks,
    write,
)
from envsolve.output.plans import find_plan, plan_folder, read_plan, stored

__all__ = [
    "PLAN_FILE",
    "as_stored",
    "busy",
    "contents",
    "emit",
    "find_plan",
    "locks",
    "outdated",
    "plan_folder",
    "plan_text",
    "read_plan",
    "stale",
    "stale_locks",
    "stored",
    "write",
]
