"""Reading what earlier releases stored. No other module knows their formats."""

import contextlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, cast

from msgspec.structs import replace

from envsolve.model.files import decode, write_atomic
from envsolve.model.plan import Framework, Plan
from envsolve.model.project import Project
from envsolve.model.request import Flags, Request
from envsolve.model.requirements import simplified_line
from envsolve.model.versions import minor, parse
from envsolve.probe.files import fingerprint, read_state, stamp_of

_RECORD = ".files"
_MOVED = {".tensors.byte_mask": ".masks.byte_mask", ".stdlib.load_source": ".importing.load_source"}


def tag_builds(fields: object) -> None:
    """Give each build in a plan's JSON its `kind`. The first release knew only pip."""
    match fields:
        case {"recipe": {"installs": [*installs]}}:
            for install in installs:
                if isinstance(install, dict):
                    install.setdefault("kind", "pip")


def plan(stored: Plan, fields: Mapping[str, object]) -> Plan:
    """Fill in what the first release did not write. `fields` is the JSON of `stored`."""
    if "request" not in fields:
        stored = replace(stored, request=_request_of(stored.flags))
    if "frameworks" not in fields and stored.torch:
        torch = Framework("torch", stored.torch.version, stored.torch.cuda)
        stored = replace(stored, frameworks=(torch,))
    msvc = stored.toolchain.msvc
    if msvc and not stored.recipe.msvc_spans:  # it took its own toolset alone
        span = (minor(msvc), f"19.{parse(msvc).minor + 1}")
        stored = replace(stored, recipe=replace(stored.recipe, msvc_spans=(span,)))
    return stored


def _request_of(flags: tuple[str, ...]) -> Request:
    words = [word for word in flags if word != "--strict"]
    pairs = [(f[2:].replace("-", "_"), v) for f, v in zip(words[::2], words[1::2], strict=True)]
    own = {"gpu": [value for name, value in pairs if name == "gpu"], "strict": "--strict" in flags}
    return Request().updated(cast(Flags, dict(pairs) | own))


def as_first_locked(new: Plan, old: Plan) -> Plan:
    """Keep the dates and limits that the first release's locks were solved with.

    That holds while the repo's requirements are the same. Such a plan has no `scanned`.
    """
    if old.scanned:
        return new
    was, now = old.recipe.packages, new.recipe.packages
    names = ("requirements", "constraints", "soft", "as_of", "undated", "conda")
    conda = tuple(spec for spec in new.recipe.conda if spec in was.conda or spec not in now.conda)
    packages = replace(now, **{name: getattr(was, name) for name in names})
    held = replace(new.recipe, conda=conda, packages=packages)
    same = set(map(simplified_line, was.requirements)) == set(now.requirements)
    if same and old.request.as_of == new.request.as_of and held.digest() == old.recipe.digest():
        return replace(new, recipe=held, scanned="")
    return new


def holds_its_packages(stored: Plan) -> bool:
    """Tell whether a locked plan stays as it is: the first release kept no digest of the repo."""
    return not stored.scanned


def with_date_basis(stored: Plan, project: Project) -> Plan:
    """Give a plan that does not say what dated its repo the answer of today's scan."""
    if stored.repo_date_basis is not None:
        return stored
    date = stored.repo_date or project.date
    return replace(stored, repo_date=date, repo_date_basis=project.date_basis)


def why(stored: Plan, parts: Iterable[str]) -> dict[str, str]:
    """Return the reason for each part. The first release kept its reasons only as sentences."""
    return stored.why or dict.fromkeys(parts, "as in the stored plan")


def knowledge_entry(row: dict[str, object]) -> dict[str, object]:
    """Rename what an earlier overlay calls otherwise: restoring functions, and `cures`."""
    if isinstance(names := row.get("names"), dict):
        row = row | {"names": {name: _MOVED.get(str(to), to) for name, to in names.items()}}
    if "cures" not in row:
        return row
    rest = {name: value for name, value in row.items() if name != "cures"}
    return rest | {"constraints": row.get("constraints") or row["cures"]}


def own_files(folder: Path, mark: str) -> dict[str, str | None]:
    """The files that an earlier release wrote in a folder, each with its checksum if it kept one.

    The first release kept no record: most of its files hold `mark`, and its plan names the patches.
    """

    def is_marked(path: Path) -> bool:
        return path.is_file() and mark in decode(path.read_bytes())

    if is_marked(folder / _RECORD):
        text = decode((folder / _RECORD).read_bytes())
        pairs = re.findall(r"(?m)^([0-9a-f]{16}) ([^\r\n]+)", text)
        bytecode = (p.relative_to(folder).as_posix() for p in folder.glob("steps/**/*.pyc"))
        return dict.fromkeys((_RECORD, *bytecode)) | {name: checksum for checksum, name in pairs}
    if not (is_marked(folder / "setup.sh") or is_marked(folder / "setup.ps1")):
        return {}
    own = [folder / "envsolve.json", folder / "Dockerfile.dockerignore"]
    for path in (*folder.glob("*"), *folder.glob("steps/*")):
        if path.suffix != ".lock" and is_marked(path):
            own.append(path)
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        for patch in json.loads(decode(own[0].read_bytes()))["patches"]:
            slug = re.sub(r"[^A-Za-z0-9_.]+", "-", patch["file"])[-120:]
            own += folder.glob(f"patches/[0-9][0-9]-{slug}.patch")
    return {path.relative_to(folder).as_posix(): None for path in own if path.is_file()}


def home(prefix: Path) -> str:
    """Where the first release made an environment, which only pip's script tells."""
    pip = prefix / "bin/pip"
    found = re.match(rb"#!(/.*)/bin/python", pip.read_bytes()) if pip.is_file() else None
    return os.fsdecode(found[1]) if found else ""


def build_records(state: Path) -> list[Path]:
    """An environment's records of builds, from before a build's inputs were traced."""
    return list(state.glob("work/build-*"))


def stale_builds(state: Path, repo: Path) -> list[str]:
    """Judge those records, which have the times of the libraries and of what compilers read."""
    from envsolve.probe import products

    records = [file for file in build_records(state) if file.suffix == ".done"]
    changed: list[object] = []
    for file in records:
        try:
            stamps = json.loads(file.read_text(encoding="utf-8"))[1].items()
        except (ValueError, LookupError, AttributeError, TypeError):
            return [f"a build may be stale, as {file} is damaged"]
        changed += [path for path, was in stamps if stamp_of(os.path.realpath(path)) != was]
    if records and not changed:
        built = max(file.stat().st_mtime_ns for file in records)
        native = filter(products.is_native, products.sources(repo))
        changed += [path for path in native if path.lstat().st_mtime_ns > built]
    return [f"a build is stale, as {path} has changed" for path in changed[:1]]


def libraries_in_place(state: Path, folder: Path, suffix: str) -> dict[str, Path]:
    """The modules that an earlier release built in `folder`, of which the repo has no record."""
    from envsolve.probe import products

    files = () if (state / "users").is_dir() else products.files(folder)
    found = (p for p in files if p.name.endswith(suffix) and not products.is_scratch(p, folder))
    return {".".join(p.relative_to(folder).parts).removesuffix(suffix): p for p in found}


class OldArtefacts(NamedTuple):
    made: list[Path]  # the files in the repo that are still as a build left them
    displaced: list[tuple[Path, Path]]  # each copy of a user's file, and its place in the repo


def artefacts(state: Path, repo: Path) -> OldArtefacts:
    """What builds left in a repo, as it was recorded inside the environment."""
    old = read_state(state / "leftovers.json", made={}, rebuilt={})
    found = OldArtefacts([], [])
    for name, stamp in old["made"].items():
        if repo in Path(name).parents and stamp_of(name) == stamp:
            found.made.append(Path(name))
    modules = {new for _, new in old["rebuilt"].values()}
    key = fingerprint(str(repo))
    for folder in (state / "displaced" / key, state / "aside" / key / "files"):
        for saved in folder.rglob("*"):
            if saved.is_file() and str(saved) not in modules:
                found.displaced.append((saved, repo / saved.relative_to(folder)))
    return found


def forget_artefacts(state: Path, repo: Path) -> None:
    """Drop a repo from that record, once its own has taken the files over."""
    old = read_state(state / "leftovers.json", made={})
    others = {name: x for name, x in old["made"].items() if repo not in Path(name).parents}
    if others != old["made"]:
        write_atomic(state / "leftovers.json", json.dumps(old | {"made": others}).encode())


def displaced_files(state: Path) -> list[Path]:
    """The user's files that still lie inside an environment, for any repo."""
    rebuilt = read_state(state / "leftovers.json", rebuilt={})["rebuilt"]
    modules = {Path(new).name for _, new in rebuilt.values()}
    return [p for p in state.glob("displaced/**/*") if p.is_file() and p.name not in modules]
