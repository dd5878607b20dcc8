"""Giving each of the authors' lines the behaviour of its time."""

import os
from collections.abc import Mapping
from pathlib import Path

from envsolve.index import authors
from envsolve.model.plan import Plan
from envsolve.setup import probing


def install(
    plan: Plan, folder: Path, site: Path, table: bytes, installed: Mapping[str, str]
) -> None:
    """`table` is the plan's restored.json, and `installed` the environment's versions."""
    root = os.path.realpath(plan.repo)
    probing.install_restored(site, *authors.tables(plan, folder, table, installed, root))
