"""pixi.toml: the packages of environment.yml, and a task that builds with them."""

import re
from collections.abc import Sequence

import msgspec
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envsolve.index.pip_config import PYPI
from envsolve.kb import Knowledge
from envsolve.model import git_urls
from envsolve.model.pinned import conda_pins, is_pinned, pip_pins
from envsolve.model.plan import Plan
from envsolve.model.requirements import channels_for, name_of
from envsolve.output import listings
from envsolve.output.packages import FOLDER, Own
from envsolve.output.scripts import header


def manifest(plan: Plan, kb: Knowledge, own: Sequence[Own] = ()) -> bytes:
    recipe = plan.recipe
    channels = channels_for(recipe.channels or ["conda-forge"], recipe.conda)
    workspace = {"name": "envsolve", "channels": channels, "platforms": [plan.platform]}
    pypi = _merged(listings.pip_requirements(plan, own))
    shared = kb.default("conda-python-brings").split()
    if plan.torch and plan.torch.source == "conda-forge":
        shared += kb.default("conda-torch-brings").split()
    # pixi holds to what conda installs, and conda-forge need not have the release that pip takes.
    limited = _merged(listings.unpinned(plan))
    moved = {
        name: name + str(limited[name].specifier if name in limited else "")
        for name in shared
        if name in pypi and not pypi[name].url and pypi.pop(name)
    }
    specs = listings.conda_specs(plan)
    if conda_pins(plan):
        specs = tuple(spec for spec in specs if name_of(spec) not in moved)
    conda, unread = _conda([*specs, *moved.values()])
    entries = {name: _entry(requirement) for name, requirement in pypi.items()}
    entries |= {one.name: {"path": f"{FOLDER}/{one.file}"} for one in own}
    tables: dict[str, object] = {
        # pixi's priority is strict, so all of the toolkit comes from the first channel.
        "workspace": workspace,
        "system-requirements": recipe.cuda_virtual and {"cuda": recipe.cuda_virtual},
        "dependencies": conda,
        "pypi-options": _indexes(plan),
        "pypi-dependencies": entries,
    }
    if plan.platform == "win-64":
        later = listings.notes(plan, own, "pixi run --manifest-path THIS_FILE build")
        tables["activation"] = {"env": listings.variables(plan)}
        tables["tasks"] = {"build": "powershell -ExecutionPolicy Bypass -File setup.ps1 -Active"}
    else:
        # pixi runs no post-link script unless it is told to.
        scripts = any(r.post_link and r.packages[0] in recipe.conda for r in kb.toolkits)
        run = "pixi run --run-post-link-scripts" if scripts else "pixi run"
        later = listings.notes(plan, own, f"{run} --manifest-path THIS_FILE build")
        tables["activation"] = {"scripts": ["env.sh"]}
        tables["tasks"] = {"build": "bash setup.sh --active"}
    later += [f"# Left out, as it is not a conda match spec: {spec!a}" for spec in unread]
    text = msgspec.toml.encode({name: table for name, table in tables.items() if table})
    pinned = () if is_pinned(plan) and pip_pins(plan) else listings.NOT_PINNED
    return "\n".join([header(plan), *pinned, *later, "", ""]).encode() + text


def _conda(specs: list[str]) -> tuple[dict[str, object], list[str]]:
    """Return the table of dependencies, and the specs that cannot be read."""
    tables: dict[str, dict[str, str]] = {}
    unread = []
    for spec in specs:
        channel, _, rest = spec.rpartition("::")  # rattler would give the channel as a URL
        if not (parts := _parts(rest)):
            unread.append(spec)
            continue
        name, version, build = parts
        table = tables.setdefault(name, {"version": ""})
        table["version"] = ",".join(filter(None, (table["version"], version)))
        table |= {key: value for key, value in (("build", build), ("channel", channel)) if value}
    for table in tables.values():
        table["version"] = table["version"] or "*"
    return {name: t if len(t) > 1 else t["version"] for name, t in tables.items()}, unread


def _parts(spec: str) -> tuple[str, str | None, str | None] | None:
    """Return name, version and build. Most specs do without rattler, which is slow to import."""
    if pin := re.fullmatch(r"([\w.-]+)=([\w.!+]+)=([\w.+]+)", spec):
        return pin[1], f"=={pin[2]}", pin[3]
    if plain := re.fullmatch(r"([a-z][a-z\d_-]*)(?:=([\d.]+)|([<>][<>=,.\d]+))?", spec):
        return plain[1], f"{plain[2]}.*" if plain[2] else plain[3], None
    from rattler import MatchSpec
    from rattler.exceptions import InvalidMatchSpecError

    try:
        parsed = MatchSpec(spec)
    except InvalidMatchSpecError:
        return None
    return parsed.name.normalized, parsed.version, parsed.build


def _indexes(plan: Plan) -> dict[str, object]:
    places = listings.pip_indexes(plan)
    urls = [url for option, url in places if option != "--find-links"]
    links = [{"url": url} for option, url in places if option == "--find-links"]
    # Given only pages of links, pixi would ask no index.
    options = {"index-url": PYPI if links else "", "extra-index-urls": urls, "find-links": links}
    found: dict[str, object] = {name: value for name, value in options.items() if value}
    return found and found | {"index-strategy": "unsafe-best-match"}  # as pip chooses


def _merged(requirements: list[Requirement]) -> dict[str, Requirement]:
    """Join the lines of each name, which a table holds once. The plan has applied the markers."""
    merged: dict[str, Requirement] = {}
    for requirement in requirements:
        first = merged.setdefault(canonicalize_name(requirement.name), requirement)
        first.specifier &= requirement.specifier
        first.extras |= requirement.extras
        first.url = first.url or requirement.url
    return merged


def _entry(requirement: Requirement) -> object:
    version = str(requirement.specifier) or "*"
    extras = {"extras": sorted(requirement.extras)} if requirement.extras else {}
    if requirement.url:
        return {**_location(requirement.url), **extras}
    return {"version": version, **extras} if extras else version


def _location(url: str) -> dict[str, str]:
    if not url.startswith("git+"):
        return {"url": url}
    remote, ref, folder = git_urls.split(url)
    found = {"git": remote, "rev": ref, "subdirectory": "" if folder == "." else folder}
    return {key: value for key, value in found.items() if value}
