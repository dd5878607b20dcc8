"""Pinning a plan: the exact version of every package, by which each written file gives the same.

Nothing here runs a package's code.
"""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from envsolve.index import pip_config
from envsolve.index.archives import UNREADABLE
from envsolve.index.listings import Link
from envsolve.index.releases import Releases
from envsolve.kb import Knowledge
from envsolve.locking import locks, no_builds, pip_engines
from envsolve.locking.resolver import Resolver
from envsolve.locking.uv_errors import UvError
from envsolve.model import events
from envsolve.model.pinned import conda_pins, has_pip_pins, is_pinned
from envsolve.model.plan import Plan
from envsolve.model.plan.packages import Companion, Deviation
from envsolve.model.plan.pins import Pins
from envsolve.model.requirements import FAMILY, name_of, versions_of
from envsolve.output import pylock
from envsolve.planning import fetching, replanning
from envsolve.planning.pinning import fitness, metadata, solving
from envsolve.solver.packages.requirements import is_wheel

_THREADS = 16


class Pinned(NamedTuple):
    plan: Plan
    listed: Sequence[pylock.Entry] | None = None  # the files of its pip packages, if they are new
    deviations: Sequence[Deviation] = ()  # beyond the plan's own
    warnings: Sequence[str] = ()
    obstacles: Sequence[str] = ()  # why it is not pinned whole


def pin(plan: Plan, folder: Path, *, only_pip: bool = False) -> Pinned:
    """Pin what has no pins. Raises Unsolvable where the pip packages conflict."""
    if is_pinned(plan):
        return Pinned(plan)
    if locked := locks.pins_in(folder, plan):
        return holding(plan, *locked)
    events.quiet_step("Pinning the packages")
    with pip_config.asked_once():
        return _solved(plan, folder, only_pip=only_pip)


def _solved(plan: Plan, folder: Path, *, only_pip: bool) -> Pinned:
    if not plan.recipe.offline:
        if obstacle := solving.index_obstacle(plan, Releases(plan)):
            return Pinned(plan, obstacles=[obstacle])
        plan = fetching.read_sources(plan, folder, partial(replanning.refreshed, plan, folder))
    with _tools(plan) as (uv, releases):
        solved = solving.solve(plan, uv, releases, only_pip=only_pip)
        if solved.repairs:
            request = replace(plan.request, repairs=(*plan.request.repairs, *solved.repairs))
            return pin(replanning.refreshed(plan, folder, request), folder, only_pip=only_pip)
        pinned = _described(plan, solved.conda, solved.pip, uv, releases)
    warnings = [*solved.warnings, *pinned.warnings]
    obstacles = list(dict.fromkeys(solved.obstacles))
    return pinned._replace(deviations=solved.deviations, warnings=warnings, obstacles=obstacles)


def holding(plan: Plan, conda: Sequence[str], pip: Sequence[str] | None) -> Pinned:
    """Pin a plan to the packages that a lock or an environment holds."""
    if pip is None or (pip and has_pip_pins(plan, pip)):
        return Pinned(_with_conda(plan, conda))
    events.quiet_step("Pinning the packages")
    with _tools(plan) as (uv, releases):
        return _described(plan, conda, pip, uv, releases)


@contextlib.contextmanager
def _tools(plan: Plan) -> Iterator[tuple[Resolver, Releases]]:
    releases = Releases(plan)
    with tempfile.TemporaryDirectory(prefix="envsolve-") as scratch:
        read = partial(metadata.for_uv, plan=plan, releases=releases)
        python = no_builds.idle_python(Path(scratch, "python"))
        wrap = partial(no_builds.told_by, read, folder=Path(scratch))
        mirrors = pip_engines.mirrors_of(releases.pip, main_index_only=False)
        yield pip_engines.uv_for(plan, mirrors, "", Path(scratch), python, wrap), releases


def _with_conda(plan: Plan, conda: Sequence[str]) -> Plan:
    if not conda or set(conda) == set(conda_pins(plan)):
        return plan
    pins = replace(plan.pins or Pins(), conda_for=plan.recipe.conda, conda=tuple(sorted(conda)))
    return replace(plan, pins=pins)


def _described(
    plan: Plan, conda: Sequence[str], pip: Sequence[str] | None, uv: Resolver, releases: Releases
) -> Pinned:
    """Find the files of the pip packages, and tell from them what pip alone can install."""
    plan = _with_conda(plan, conda)
    if pip is None:
        return Pinned(plan)
    lines = {name_of(line): line for line in sorted(pip)}
    companions = plan.recipe.packages.companions
    later = {one.name for one in companions if _needs_setup(one, plan)}
    urls = {name: line.partition(" @ ")[2] for name, line in lines.items() if name not in later}
    sources = {n for n, url in urls.items() if url and not (is_wheel(url) or url[:5] == "file:")}
    warnings, listed = [], []
    try:
        published = [lines[name] for name in urls if not urls[name] or is_wheel(urls[name])]
        listed = pip_engines.files_of(plan, uv, published) if releases.indexes else []
    except UvError as error:
        warnings.append(f"pylock.toml is not written: {' '.join(error.text.split())[:300]}")

    def read(entry: pylock.Entry) -> metadata.Declared | None:
        url, sha256 = pylock.first_file(entry)
        try:
            link = Link(url.rpartition("/")[2], url, {"sha256": sha256})
            return metadata.declared_by(link, releases)
        except UNREADABLE as error:
            warnings.append(f"Whether pip can install {entry['name']} is not known: {error}")
            return None

    others = [entry for entry in listed if entry["name"] not in FAMILY]
    with ThreadPoolExecutor(_THREADS) as pool:
        found = zip(others, pool.map(read, others), strict=True)
        declared = {entry["name"]: one for entry, one in found if one}
    kb = Knowledge()
    sdists = {name: fitness.Sdist(one.root, kb) for name, one in declared.items() if one.root}
    later |= {name for name, sdist in sdists.items() if sdist.needs_toolchain}
    versions = {n: v for n, v in versions_of(lines.values()).items() if n not in later | sources}
    versions = versions_of(pylock.supplied_family(plan)) | versions
    unfit = sources | fitness.unfit(declared, versions, plan)
    unfit |= {name for name, sdist in sdists.items() if sdist.needs_other_tools}
    pins = replace(
        plan.pins or Pins(),
        digest=plan.digest,
        pip=tuple(line for name, line in lines.items() if name not in later),
        unfit=tuple(sorted(unfit - later)),
        later=tuple(line for name, line in lines.items() if name in later),
        mirrored=pylock.names_mirror(listed, plan, kb),
    )
    return Pinned(replace(plan, pins=pins), listed, warnings=warnings)


def _needs_setup(companion: Companion, plan: Plan) -> bool:
    """Tell whether it is compiled, patched, or linked to its source."""
    if companion.wheel:
        return bool(companion.fixes)
    readings = (r for r in plan.request.readings if r.name == companion.name)
    return bool(
        companion.compiled
        or companion.fixes
        or companion.editable
        or any(reading.compiles != "none" for reading in readings)
        or (companion.source and companion.source.patches)
        or (companion.install and companion.install.editable)
    )
