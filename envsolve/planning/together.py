"""One plan for several repos: the versions of all, and the builds and patches of each."""

import posixpath
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from envsolve.model.plan import Plan
from envsolve.model.plan.packages import Packages
from envsolve.model.request import Request
from envsolve.planning import joining

# What belongs to one repo, where several share an environment.
_IN_RECIPE = ("submodules", "clones", "installs", "jit", "jit_files", "patched", "compat", "starts")
_IN_PLAN = (
    *("patches", "entries", "builds", "computed"),
    *("named_file", "repo_date", "repo_date_basis"),
)


def plan(joint: joining.Joint, shared: Plan, own: Sequence[Plan]) -> Plan:
    """`shared` is planned for the joint project, and `own` for each part, with that toolchain."""
    ways = [joining.way_to(part, joint.parts[0]) for part in joint.parts]
    pairs = list(zip(own, ways, strict=True))
    folders = (f"{way}/{path}" for one, way in pairs for path in one.recipe.python_path)
    whole = _with_work_of(own[0], shared)
    recipe = replace(
        whole.recipe,
        packages=replace(shared.recipe.packages, earlier=joining.earlier_dates(joint, shared)),
        python_path=tuple(map(posixpath.normpath, folders)),
    )
    return replace(
        whole,
        recipe=recipe,
        digest=recipe.digest(),
        deviations=(*shared.deviations, *joining.deviations(joint, shared)),
        warnings=tuple(dict.fromkeys((*shared.warnings, *own[0].warnings))),
        others=tuple(_as_other(one, shared, way) for one, way in pairs[1:]),
    )


def _with_work_of(own: Plan, shared: Plan) -> Plan:
    """Return the shared plan with what setup does in one repo."""
    recipe = replace(shared.recipe, **{name: getattr(own.recipe, name) for name in _IN_RECIPE})
    return replace(shared, recipe=recipe, **{name: getattr(own, name) for name in _IN_PLAN})


def _as_other(own: Plan, shared: Plan, way: str) -> Plan:
    other = _with_work_of(own, shared)
    recipe = replace(other.recipe, packages=Packages(), python_path=own.recipe.python_path)
    words: dict[str, Any] = dict.fromkeys(("deviations", "reasons", "warnings", "flags"), ())
    request = Request(trust_checkpoints=shared.request.trust_checkpoints)
    return replace(
        other, repo=way, recipe=recipe, request=request, why={}, left_out=own.left_out, **words
    )
