"""OUT/packages: small packages by which pip alone does what setup would do.

One restores the authors' behaviour, patches modules and sets the variables. The others have
probe/repacking.py build the repo's own packages, and what pip cannot install as it is published.
"""

import json
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from envsolve.model import diffs
from envsolve.model.pinned import pip_pins
from envsolve.model.plan import Plan
from envsolve.model.plan.builds import Install
from envsolve.model.plan.pins import Pins
from envsolve.model.requirements import name_of, spec_of, versions_of
from envsolve.model.stored import PLAN_FILE
from envsolve.model.values import digest
from envsolve.output import record
from envsolve.output.record import MARK
from envsolve.output.runner import zipped

FOLDER = "packages"
_PROJECT = f"""# {MARK}
[build-system]
requires = ["pip<24.1; python_version < '3.13'", "pip; python_version >= '3.13'"]
build-backend = "backend"
backend-path = ["."]
"""


class Own(NamedTuple):
    name: str
    version: str
    file: str  # in FOLDER: an archive, or a folder
    make: Callable[[], dict[str, bytes]]  # gives its files, by their path in FOLDER
    stands_for: tuple[str, ...] = ()  # the pins that it installs

    @property
    def is_folder(self) -> bool:
        return not self.file.endswith((".whl", ".zip"))


def needs_patching(plan: Plan) -> bool:
    """Tell whether a repo is compiled, or has a patch that cannot be applied as a module loads."""
    files = (posixpath.basename(patch.file) for patch in plan.patches)
    return bool(plan.compiler) or any(name == "setup.py" or name[-3:] != ".py" for name in files)


def is_plain(install: Install, plan: Plan) -> bool:
    """Tell whether pip can build one of a repo's own packages with no toolchain and no patch."""
    return install.is_installed and not (needs_patching(plan) or plan.recipe.submodules)


def own_packages(
    plan: Plan, repo: Path, out: Path, table: bytes, patches: Iterable[bytes], links: list[str]
) -> list[Own]:
    """`plan` is as `out` stores it. `table` is restored.json, and `links` are pip's options."""
    pins = pip_pins(plan)
    if pins is None:
        return []
    packages = plan.recipe.packages
    shared = {
        "pins": [x for x in (*_torch(plan), *pins.pip) if spec_of(x)],
        "tools": [packages.build_constraints, *packages.build_retries],
        "helpers": packages.build_helpers,
        "options": [word for option in links for word in option.split(" ", 1)],
    }
    unfit = [line for line in pins.pip if name_of(line) in pins.unfit]
    found = [_compat(plan, pins, repo, out, table, patches)]
    for line in filter(spec_of, unfit):
        version = spec_of(line).lstrip("=")
        found.append(_sdist(name_of(line), version, shared, (line,), mended=True))
    if urls := tuple(line for line in unfit if not spec_of(line)):
        found.append(_sdist("envsolve-sources", "0", shared, urls, mended=False))
    return [*found, *_repo(plan, shared)]


def files(own: Iterable[Own], out: Path) -> dict[str, bytes]:
    """Return their files, by their path in `out`. An archive of the same version stays."""
    found, sums = {}, record.read(out)
    for one in own:
        name = f"{FOLDER}/{one.file}"
        present = None if one.is_folder else record.content(out, name)
        if present and sums.get(name) == record.checksum(present):
            found[name] = present
        else:
            found |= {f"{FOLDER}/{path}": data for path, data in one.make().items()}
    return found


def _torch(plan: Plan) -> list[str]:
    return [f"torch=={plan.torch.version}"] if plan.torch and not plan.recipe.torch else []


def _hunks(patches: Iterable[bytes]) -> dict[str, list[tuple[bytes, ...]]]:
    found: dict[str, list[tuple[bytes, ...]]] = {}
    for path, hunks in map(diffs.parse, patches):
        for hunk in hunks if path.endswith(".py") else ():
            texts = (b"".join(lines).replace(b"\r\n", b"\n") for lines in (hunk.old, hunk.new))
            found.setdefault(posixpath.basename(path), []).append(tuple(texts))
    return found


def _compat(
    plan: Plan, pins: Pins, repo: Path, out: Path, table: bytes, patches: Iterable[bytes]
) -> Own:
    """Its version follows what it is to do, so pip replaces one that does otherwise."""
    versions = versions_of((*_torch(plan), *pins.pip))
    repos = (plan, *plan.others)
    hunks = _hunks(patches)
    settings = ([one.recipe.compat for one in repos], plan.env, ascii(hunks))
    version = "0+" + digest(table.decode(), settings, versions, plan.python)[:12]
    file = f"envsolve_compat-{version}-py3-none-any.whl"

    def make() -> dict[str, bytes]:
        from envsolve.index import authors
        from envsolve.model import restored
        from envsolve.probe import repacking

        mark = (out / PLAN_FILE).relative_to(repo) if out.is_relative_to(repo) else Path(FOLDER)
        tables = authors.tables(
            replace(plan, repo=str(repo)), out, table, versions, mark.as_posix()
        )
        if hunks and not any(tables.eras):  # the loader starts only if there is an era
            tables = tables._replace(eras=[[], ["patches"]])
        members = {f"{restored.PACKAGE}/{name}": data for name, data in restored.modules(*tables)}
        members[f"{restored.PACKAGE}/authors/patches.py"] += f"\nHUNKS = {hunks!a}\n".encode()
        members |= dict((restored.START, restored.PRELOAD))
        sets = "".join(f"; os.environ.setdefault({k!a}, {v!a})" for k, v in plan.env.items())
        members["_envsolve_plan.pth"] = f"import os{sets}\n".encode()
        head = f"Name: envsolve-compat\nVersion: {version}\nRequires-Python: =={plan.python}.*\n"
        head += "Summary: The behaviour that the repo's authors had\n"
        info = f"envsolve_compat-{version}.dist-info"
        members[f"{info}/METADATA"] = f"Metadata-Version: 2.1\n{head}".encode()
        return {file: zipped(repacking.with_record(members, info, "py3-none-any"))}

    return Own("envsolve-compat", version, file, make)


def _project(settings: Mapping[str, object]) -> dict[str, bytes]:
    from envsolve.model import restored
    from envsolve.probe import repacking

    return {
        "pyproject.toml": _PROJECT.encode(),
        "backend.py": dict(restored.probe_files())["repacking.py"].replace(b"\r\n", b"\n"),
        repacking.SETTINGS: json.dumps(settings, indent=1).encode(),
    }


def _sdist(
    name: str, version: str, shared: Mapping[str, object], lines: tuple[str, ...], *, mended: bool
) -> Own:
    """Its local version sorts after the published one, and `==` admits it."""
    label = "envsolve." + digest(shared, lines)[:8]
    version += f".{label}" if "+" in version else f"+{label}"
    sources = [{"line": line.partition(" @ ")[2] or line} for line in lines]
    settings = {"name": name, "version": version, "mended": mended, "sources": sources, **shared}
    stem = f"{name.replace('-', '_')}-{version}"

    def make() -> dict[str, bytes]:
        head = f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\n"
        members = _project(settings) | {"PKG-INFO": head.encode()}
        return {f"{stem}.zip": zipped({f"{stem}/{path}": x for path, x in members.items()})}

    return Own(name, version, f"{stem}.zip", make, lines)


def _repo(plan: Plan, shared: Mapping[str, object]) -> Iterator[Own]:
    """A folder, as only a build in place can tell where the repo is."""
    top = posixpath.join("../..", plan.repo)
    repos = [(plan, top), *((other, posixpath.join(top, other.repo)) for other in plan.others)]
    sources = [
        {"path": posixpath.normpath(f"{root}/{install.path}"), "editable": install.editable}
        for one, root in repos
        for install in one.recipe.installs
        if is_plain(install, one)
    ]
    paths = [posixpath.normpath(f"{top}/{path}") for path in plan.recipe.python_path]
    if sources or paths:
        settings = {"name": "envsolve-repo", "version": "0", "sources": sources, "paths": paths}
        yield Own("envsolve-repo", "0", "repo", partial(_in_folder, {**settings, **shared}))


def _in_folder(settings: Mapping[str, object]) -> dict[str, bytes]:
    return {f"repo/{name}": data for name, data in _project(settings).items()}
