"""Pinning every package of a plan, with hashes."""

import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from envsolve import output
from envsolve.model import private
from envsolve.model.errors import InputError
from envsolve.model.files import decode, text_of, write_atomic
from envsolve.model.pinned import conda_pins_with_channels
from envsolve.model.plan import Plan
from envsolve.model.plan.packages import Deviation
from envsolve.model.values import Value
from envsolve.output import read_plan, record
from envsolve.output.plans import plan_folder

CondaEngine = Literal["rattler", "conda-lock"]
PipEngine = Literal["uv", "pip-tools"]
FILES = ("conda-lock.yml", "conda-explicit.lock", "requirements.lock", "companions.lock")
ASKED = "# asked: "  # in companions.lock, before the requirement that the next line pins


class Engine(Value, frozen=True):
    conda: CondaEngine = "rattler"
    pip: PipEngine = "uv"


class Locked(Value, frozen=True, kw_only=True):
    files: tuple[str, ...]
    conda_packages: int
    pip_packages: int
    deviations: tuple[Deviation, ...]  # beyond the plan's own
    warnings: tuple[str, ...]


def companion_pins(text: str) -> dict[str, str]:
    """Return the lines of companions.lock, by the requirement that each stands for."""
    return dict(re.findall(rf"(?m)^{ASKED}(.+?)\r?\n(.+?)\r?$", text))


def lock(out: Path, *, upgrade: bool = False, engine: Engine | None = None) -> Locked:
    """Write the locks of the plan in `out`: all of them, or none."""
    from envsolve.locking import conda, pip_engines, python

    engine = engine or Engine()
    out = plan_folder(out)
    plan = read_plan(out)
    recipe = plan.recipe
    if recipe.offline and not recipe.conda:
        raise InputError(
            "this plan installs no packages, so there is nothing to lock",
            "Resolve again with `pypi` or `conda-forge` in --sources.",
        )
    before = _present(out)
    if upgrade:
        plan = replace(plan, pins=None)
    repo, secrets = Path(plan.repo), private.read(out)
    old_conda, _, old_pins, old_companions = (
        "" if upgrade else private.reveal(decode(before.get(name, b"")), repo, secrets)
        for name in FILES
    )
    solve_conda = {"rattler": conda.solve_with_rattler, "conda-lock": conda.solve_with_conda_lock}
    solve_pip = {"uv": pip_engines.solve_with_uv, "pip-tools": pip_engines.solve_with_pip_tools}

    texts: dict[str, str] = {}
    pins = None
    with tempfile.TemporaryDirectory(prefix="envsolve-") as folder, ThreadPoolExecutor() as pool:
        scratch = Path(folder)
        solve = solve_pip[engine.pip]
        lock_python = partial(python.lock_python, plan, solve, old_pins, old_companions, scratch)
        pending = None
        by_pip = recipe.torch or not plan.torch
        if by_pip and not recipe.offline:
            pending = pool.submit(lock_python, python.Supplied())
        records = []
        if recipe.conda:
            kept = conda_pins_with_channels(plan) or [
                record.spec for record in conda.read(old_conda)
            ]
            kept = kept or (plan.pins.conda if plan.pins else ())
            records = solve_conda[engine.conda](plan, kept, scratch)
            texts["conda-lock.yml"], texts["conda-explicit.lock"] = conda.render(plan, records)
        if not by_pip and not recipe.offline:
            pending = pool.submit(lock_python, python.supplied(plan, records))
        if pending:
            pins = pending.result()
            texts["requirements.lock"] = _public(pins.requirements, repo, secrets)
            texts["companions.lock"] = _public(pins.companions, repo, secrets)

    header = f"# Written by `envsolve lock`.\n# envsolve-input: {plan.digest}\n"
    try:
        _replace_all(out, {name: (header + text).encode() for name, text in texts.items()})
    except BaseException:
        _replace_all(out, before)
        raise
    return Locked(
        files=tuple(texts),
        conda_packages=len(records),
        pip_packages=pins.count if pins else 0,
        deviations=pins.deviations if pins else (),
        warnings=pins.warnings if pins else (),
    )


def pins_in(out: Path, plan: Plan) -> tuple[list[str], list[str] | None] | None:
    """Return the conda and the pip pins of the locks in `out`, if they are the plan's."""
    if not output.is_locked(plan, out):
        return None
    from envsolve.locking import conda, python

    of_conda, _, of_pip, companions = (
        private.reveal(text_of(out / name), Path(plan.repo), private.read(out)) for name in FILES
    )
    lines = [entry.partition(" \\")[0] for entry in python.entries_of(of_pip).values()]
    lines += (line for line in companions.splitlines() if line[:1].isalnum())
    return [record.spec for record in conda.read(of_conda)], lines if of_pip else None


def _present(out: Path) -> dict[str, bytes]:
    """Return the locks that are there. Raises InputError for a file that is not envsolve's."""
    found = {name: (out / name).read_bytes() for name in FILES if (out / name).is_file()}
    unmarked = [name for name, data in found.items() if data and "envsolve" not in decode(data)]
    if taken := [name for name in unmarked if not found[name].startswith(b"<<<<<<<")]:
        raise InputError(
            f"{out} holds {', '.join(taken)}, which envsolve did not write",
            "Move that away, or delete it if it is a damaged lock.",
        )
    for name in unmarked:  # left by a merge conflict
        record.keep(out, name)
    return found


def _public(text: str, repo: Path, known: private.Secrets) -> str:
    """Hide logins and local paths. Setup gets back those that are `known`."""
    hidden: private.Secrets = {}
    text = private.hide(text, repo, hidden)
    for shown, address in hidden.items():
        if address.startswith("file:") and shown not in known:
            raise InputError(
                f"a dependency comes from {address}, a path that a lock cannot hold",
                "Name that package yourself, with `envsolve add 'NAME @ PATH'`, and lock again.",
            )
    return text


def _replace_all(out: Path, contents: dict[str, bytes]) -> None:
    for name in FILES:
        path = out / name
        if name not in contents:
            path.unlink(missing_ok=True)
        elif not path.is_file() or path.read_bytes() != contents[name]:
            write_atomic(path, contents[name])
