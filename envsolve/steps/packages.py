"""Installing torch, then all other packages as one resolved set. Written by envsolve."""

import json
import re
import sys
import zipfile
from pathlib import Path
from typing import Any, Dict, List, Mapping, Sequence

from . import links, private
from .consistency import Installed
from .context import PLAN, RECIPE, REPO, STATE, locked, site_folders, succeeds
from .installer import PIP as PIP
from .installer import forget_broken, install_as_of_old, metadata_folders, resolver
from .installer import installed as installed
from .pins import FAMILY, admits, name_of, series, spec_of, torch_pages, violates, with_spec
from .relax import Refusal, Request, request_for
from .resolver import Deviation, Solution, deviations, limits_on, versions_of
from .tools import Failure, fingerprint, say, write_atomic

PACKAGES = RECIPE["packages"]
CONSTRAINTS = STATE / "constraints.txt"  # what plain pip and uv are held to
RECORD = STATE / "packages.json"
_STATED = request_for(PLAN)
_CONSTRAINT = re.compile(r"[a-z\d-]+([<>=!~]=*[\w.*+!-]+,?)+")


class Unbuilt(Failure):
    """A source that does not build, even beside the installed packages."""

    def __init__(self, line: str, refusal: Refusal) -> None:
        super().__init__(f"{line} cannot be installed:\n{refusal}")
        self.line = line


def recorded() -> Dict[str, Any]:
    """What the last run installed: its `pins`, `deviations` and `left_out`.

    A damaged record counts as none, so the packages are resolved again.
    """
    try:
        record = json.loads(RECORD.read_text(encoding="utf-8-sig"))
        return {
            "input": str(record["input"]),
            "pins": [pin.strip() for pin in record["pins"]],
            "deviations": [Deviation(**change)._asdict() for change in record["deviations"]],
            "left_out": [name.strip() for name in record["left_out"]],
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {"input": "", "pins": [], "deviations": [], "left_out": []}


def _has_drifted(pins: Sequence[str]) -> bool:
    """Whether a package is gone, or was changed to a release outside the limits."""
    have, companions = installed(), {companion["name"] for companion in PACKAGES["companions"]}
    return (
        any(name_of(pin) not in have for pin in pins)
        or any(violates(line, have) for line in _constraints() if name_of(line) not in companions)
        or any(problem["fatal"] for problem in _state().problems())
    )


def _constraints() -> List[str]:
    """Damaged lines are passed over. Each run of setup writes the file anew."""
    text = CONSTRAINTS.read_bytes().decode(errors="replace") if CONSTRAINTS.is_file() else ""
    return [line for line in text.splitlines() if _CONSTRAINT.fullmatch(line)]


def _state() -> Installed:
    return Installed(PLAN, site_folders(), STATE)


def install_torch() -> None:
    """Alone, and from one index: another may hold a CPU build of the same version."""
    if not CONSTRAINTS.exists():
        write_atomic(CONSTRAINTS, b"")
    if not recorded()["input"]:
        forget_broken()
    in_lock = _pins_in(_lock_text())
    _install_missing_family([line for line in RECIPE["torch"] if name_of(line) not in in_lock])


def _install_missing_family(lines: Sequence[str]) -> None:
    have = installed()
    family = [line for line in lines if not _is_installed(line, have)]
    if not family:
        return
    if RECIPE["offline"]:
        write_atomic(CONSTRAINTS, b"")  # they may hold the torch of an earlier plan
        if not succeeds([*PIP, *_torch_index(), *family]):
            raise Failure("torch could not be installed; see above. Run setup again to go on.")
    else:
        _install_family(family)


def install_requirements() -> None:
    if RECIPE["offline"]:  # the start check tells what is missing
        _write_constraints(installed())
        return
    private.require_local_files(PLAN)
    text, record = _lock_text(), recorded()
    inputs = fingerprint(_STATED, text)
    if record["input"] == inputs and not _has_drifted(record["pins"]):
        _write_constraints(installed())
        return
    write_atomic(RECORD, json.dumps({**record, "input": ""}).encode())  # until this run ends
    forget_broken()
    try:
        solution = _install_lock(text) if text else _install_resolved(record["pins"])
    except Refusal as refusal:
        hint = "--strict relaxes no pin" if _STATED.strict else "`--skip NAME` leaves a package out"
        raise Failure(f"the requirements cannot be installed ({hint}):\n{refusal}") from None
    _record(inputs, solution)


def install_dated(lines: Sequence[str]) -> None:
    """Add packages to the installed set, with their dependencies, within the plan's limits."""
    own, have = set(map(name_of, lines)), installed()
    bounds = [x for x in _own_bounds(have) if name_of(x) not in own and not violates(x, have)]
    soft = [line for line in (*_STATED.soft, *limits_on(_STATED, have)) if not violates(line, have)]
    request = _STATED._replace(
        fixed=(),
        requirements=lines,
        constraints=_firm_limits(have),
        soft=[*soft, *bounds],
        absent=[name for name in _STATED.absent if name not in own],
        optional=(),
    )
    try:
        with resolver() as uv:
            request = uv.install(request)
        if own & set(installed()) & set(map(name_of, request.deferred)):
            raise Refusal("Its metadata is malformed.")
        install_deferred(request.deferred)
    except Refusal as refusal:
        raise Failure(f"{', '.join(lines)} cannot be installed:\n{refusal}") from None
    have = installed()
    for line in (line for line in bounds if violates(line, have)):
        say(f"warning: {line} became {have[name_of(line)]}, for {', '.join(lines)}.")
    _write_constraints(have)
    _state().settle()


def install_deferred(lines: Sequence[str]) -> List[str]:
    """Install sources that uv could not build or read in isolation. Returns those left out."""
    left_out = []
    for line in lines:
        name = name_of(line)
        if name in FAMILY:  # earlier locks list a torch from PyTorch's index among the sources
            _install_missing_family([line])
            continue
        stated = (with_spec(r, "") for r in _STATED.requirements if name_of(r) == name)
        try:
            _build_beside(line)
            install_dated([next(stated, name)])
        except Failure:
            if not _is_optional(name):
                raise
            left_out.append(name)
    return left_out


def _is_optional(name: str) -> bool:
    """Whether only requirements that the scripts do not use call for a package."""
    if name in _STATED.optional:
        return True
    state, stated = _state(), {*map(name_of, _STATED.requirements), *_STATED.absent}
    required = state.needed_by(stated - set(_STATED.optional))
    return name in state.needed_by(_STATED.optional) and name not in required


def _is_installed(line: str, have: Mapping[str, str]) -> bool:
    """`admits` passes over a label such as +cu118, which tells torch's builds apart."""
    version, label = have.get(name_of(line), ""), line.partition("+")[2]
    same_build = version.endswith(label) and (RECIPE["torch_index"] or "+" not in version)
    return bool(version and same_build and admits(spec_of(line), version))


def _torch_index() -> List[str]:
    return ["--index-url", RECIPE["torch_index"]] if RECIPE["torch_index"] else []


def _install_family(lines: Sequence[str]) -> None:
    """`===` replaces a build with another label. `--reinstall` would download gigabytes anew."""
    exactly = lines if RECIPE["torch_index"] else [line.replace("==", "===") for line in lines]
    try:
        with resolver(main_index_only=True) as uv:
            uv.run(Request(exactly), "install", "--no-deps", *_torch_index())
    except Refusal as refusal:
        raise Failure(
            f"torch could not be installed. Run setup again to go on.\n{refusal}"
        ) from None


def _lock_text() -> str:
    lock = locked("requirements.lock")
    return private.read_lock(lock, REPO) if lock else ""


def _pins_in(lock: str) -> Dict[str, str]:
    return {name_of(line): line.rstrip(" \\") for line in lock.splitlines() if line[:1].isalnum()}


def _install_lock(text: str) -> Solution:
    """The places to look in are the plan's, as a lock holds no login."""
    pins = _pins_in(text)
    entries = [line for line in text.splitlines() if not line.startswith("-")]
    links = [*torch_pages(RECIPE["torch_index"], pins), *_STATED.links]
    with resolver(main_index_only=True) as uv:
        request = _to_build(_STATED, versions_of(pins.values()))
        uv.run(request._replace(fixed=entries, links=links), "install", "--no-deps")
    return Solution(_STATED, pins)


def _install_resolved(kept: Sequence[str], binary: Sequence[str] = _STATED.binary) -> Solution:
    solution = _install_isolated(kept, binary)
    try:
        left_out = [*solution.request.left_out, *install_deferred(solution.request.deferred)]
    except Unbuilt as failure:
        name = name_of(failure.line)
        if " @ " in failure.line or name in binary:
            raise
        say(f"{failure.line} does not build. Looking for the nearest release with a wheel.")
        try:
            return _install_resolved(kept, [*binary, name])
        except Refusal:
            raise failure from None
    return solution._replace(request=solution.request._replace(left_out=left_out))


def _install_isolated(kept: Sequence[str], binary: Sequence[str]) -> Solution:
    """All but the sources that must be built beside the other packages."""
    with resolver("\n".join(kept)) as uv:
        family = _stand_ins(uv.folder)
        others = [line for line in _STATED.fixed if name_of(line) not in FAMILY]
        limits = [line for line in _STATED.constraints if name_of(line) not in family]
        stated = _STATED._replace(
            fixed=[*family.values(), *others], constraints=limits, binary=binary
        )
        while True:
            solution = uv.resolve(stated)
            pins = {name: line for name, line in solution.pins.items() if name not in family}
            have = installed()  # with a system's torch, uv does not see all of these
            new = (pin for name, pin in pins.items() if pin != f"{name}=={have.get(name)}")
            rest = [pin for pin in new if name_of(pin) not in FAMILY]
            try:
                request = _to_build(solution.request, solution.versions)._replace(fixed=rest)
                if rest:
                    uv.run(request, "install", "--no-deps")
                break
            except Refusal as refusal:  # an sdist whose metadata could be read does not compile
                if not refusal.unbuilt:
                    raise
                stated = uv.relax(stated, refusal)
        if set(FAMILY) & set(pins):  # a dependency needs a torchvision that the repo does not name
            _install_family([pins[name] for name in FAMILY if name in pins])
        solution = solution._replace(pins=pins)
        _write_constraints(solution.versions)
    return solution


def _stand_ins(folder: Path) -> Dict[str, str]:
    """A wheel with only the metadata of each installed member of torch's family.

    The resolver then sees this very build, whether it came from an index, conda or the system.
    """
    lines = {}
    for name, info in metadata_folders().items():
        source = next(filter(Path.exists, (info / "METADATA", info / "PKG-INFO")), None)
        if name in FAMILY and source:
            text = source.read_text(encoding="utf-8", errors="replace")
            stem = name + "-" + text.partition("\nVersion: ")[2].split()[0]
            path = folder / f"{stem}-py3-none-any.whl"
            with zipfile.ZipFile(str(path), "w") as wheel:
                wheel.writestr(f"{stem}.dist-info/METADATA", text)
            lines[name] = f"{name} @ {path.as_uri()}"
    return lines


def _to_build(request: Request, versions: Mapping[str, str]) -> Request:
    """For installing resolved pins. What is compiled against a later NumPy would not import."""
    caps = [f"{name}<={versions[name]}" for name in request.build_helpers if versions.get(name)]
    *dated, last = request.build_tools
    return request._replace(
        requirements=(),
        constraints=(),
        soft=(),
        overrides=(),
        dates={**request.dates, **dict.fromkeys(versions)},
        binary=[name for name in request.binary if name not in versions],
        build_tools=[*([*tools, *caps] for tools in dated), last],
        built_against=" ".join(caps),
    )


def _build_beside(line: str) -> None:
    """Its setup script imports torch, or another package that it does not declare."""
    say(f"Building {line} beside the installed packages.")
    if sys.platform != "win32":
        links.link()  # for the headers of torch's own libraries
    with resolver() as uv:
        try:
            alone = Request([line], links=_STATED.links)
            uv.run(alone, "install", "--no-deps", "--no-build-isolation")
        except Refusal as refusal:
            if not install_as_of_old(uv, line, _STATED.build_tools[1:]):
                raise Unbuilt(line, refusal) from None


def _firm_limits(versions: Mapping[str, str]) -> List[str]:
    """torch as it is installed, the tools, and the plan's limits but for those that gave way."""
    have = installed()
    family = {name: f"{name}=={have[name]}" for name in FAMILY if name in have}
    limits = [line for line in _STATED.constraints if name_of(line) not in family]
    limits = [line for line in limits if not violates(line, versions)]
    return _as_constraints([*family.values(), *RECIPE["toolkit"], *RECIPE["tools"], *limits])


def _own_bounds(versions: Mapping[str, str]) -> List[str]:
    """The repo's bounds and pins. One that was relaxed holds to the minor release it moved to."""
    bounds = [companion["requirement"] for companion in PACKAGES["companions"]]
    for line in _STATED.requirements:
        if violates(line, versions):
            line = with_spec(line, series(versions[name_of(line)].partition("+")[0]))
        bounds.append(line)
    return _as_constraints(bounds)


def _as_constraints(lines: Sequence[str]) -> List[str]:
    """Those that limit a version, without extras or markers."""
    return [name_of(line) + spec_of(line).replace(" ", "") for line in lines if spec_of(line)]


def _write_constraints(versions: Mapping[str, str]) -> None:
    precautions = [*_STATED.soft, *limits_on(_STATED, versions)]
    kept = _as_constraints([line for line in precautions if not violates(line, versions)])
    lines = sorted({*_firm_limits(versions), *kept, *_own_bounds(versions)})
    data = "".join(f"{line}\n" for line in lines).encode()
    if not CONSTRAINTS.is_file() or CONSTRAINTS.read_bytes() != data:
        write_atomic(CONSTRAINTS, data)


def _record(inputs: str, solution: Solution) -> None:
    _write_constraints(installed())
    _state().settle()
    changes, left_out = deviations(_STATED, solution), solution.request.left_out
    for change in changes:
        say("warning: {} {} became {}: {}.".format(*change))
    if _STATED.as_of and not solution.request.as_of:
        say(f"warning: the index has no dates, so packages are not those of {_STATED.as_of}.")
    for name in left_out:
        say(f"warning: {name} cannot be installed. It is left out, as the scripts do not use it.")
    record = {
        "input": inputs,
        "pins": sorted(solution.pins.values()),
        "deviations": [change._asdict() for change in changes],
        "left_out": left_out,
    }
    write_atomic(RECORD, json.dumps(record, indent=2).encode())
