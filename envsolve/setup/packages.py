"""Installing torch, then all other packages as one resolved set."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from envsolve.locking.pip_request import PipRequest, request_for
from envsolve.locking.resolver import Solution, deviations
from envsolve.locking.uv_errors import UvError
from envsolve.model import events, private
from envsolve.model.errors import EnvsolveError
from envsolve.model.failures import StageError, stopped
from envsolve.model.files import decode
from envsolve.model.pinned import pip_pins
from envsolve.model.plan import Plan
from envsolve.model.plan.packages import Deviation
from envsolve.model.requirements import (
    FAMILY,
    name_of,
    torch_pages,
    versions_of,
    violates,
    with_spec,
)
from envsolve.model.values import Value, digest
from envsolve.probe.files import write_atomic
from envsolve.setup import links, pruning
from envsolve.setup.consistency import Installed
from envsolve.setup.constraints import Constraints
from envsolve.setup.context import Setup
from envsolve.setup.uv import forget_broken, install_with_old_pip, resolver


class Unbuilt(EnvsolveError):
    """A source that does not build, even beside the installed packages."""

    def __init__(self, line: str, refusal: UvError) -> None:
        super().__init__(f"{line} cannot be installed:\n{refusal}")
        self.line = line


class Record(Value, frozen=True):
    """What the last run installed."""

    input: str  # a digest of what it was asked for; empty until it has ended
    pins: tuple[str, ...]
    deviations: tuple[Deviation, ...]
    left_out: tuple[str, ...]
    deferred: tuple[str, ...] = ()  # the sources that were built beside the other packages
    plan: str = ""  # its digest
    companions: tuple[str, ...] = ()


def recorded(state: Path) -> Record:
    """A damaged record counts as none, so the packages are resolved again."""
    try:
        return msgspec.json.decode(decode((state / "packages.json").read_bytes()), type=Record)
    except (OSError, msgspec.DecodeError):
        return Record("", (), (), ())


def _input_of(plan: Plan, stated: PipRequest, lock: str) -> str:
    """Return a digest of what is asked for. The pins that are written back ask for nothing new."""
    return digest(stated._replace(preferred=()), lock, plan.digest)


class Packages:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._recipe = setup, setup.recipe
        self._stated = request_for(setup.plan)
        self._constraints = Constraints(setup, self._stated)
        index = setup.recipe.torch_index
        self._torch_index = ["--index-url", index] if index else []

    def install_torch(self) -> None:
        """Install it alone, and from one index: another may hold a CPU build of that version."""
        if not self._constraints.file.exists():
            write_atomic(self._constraints.file, b"")
        if not recorded(self._setup.state).input:
            forget_broken(self._setup.site)
        locked = _pins_in(self._setup.lock("requirements.lock"))
        self._install_missing_family([x for x in self._recipe.torch if name_of(x) not in locked])

    def install_requirements(self) -> None:
        setup = self._setup
        if self._recipe.offline:  # the start check tells what is missing
            self._constraints.write(setup.installed())
            return
        private.require_local_files(setup.plan.request.added)
        lock, record = setup.lock("requirements.lock"), recorded(setup.state)
        inputs, pins = _input_of(setup.plan, self._stated, lock), pip_pins(setup.plan)
        versions = versions_of(record.pins)
        repinned = pins and not lock and any(violates(line, versions) for line in pins.pip)
        if record.input == inputs and not repinned and not self._has_drifted(record.pins):
            self._constraints.write(setup.installed())
            return
        self._save(replace(record, input="", plan=""))
        forget_broken(setup.site)
        try:
            solution = self._install_lock(lock) if lock else self._install_resolved(record.pins)
            last = {*map(name_of, (*record.pins, *record.deferred)), *record.companions}
            pruning.remove_unwanted(setup, last, solution)
        except UvError as refusal:
            strict = self._stated.strict
            hint = "--strict relaxes no pin" if strict else "`--skip NAME` leaves a package out"
            message = f"the requirements cannot be installed ({hint}):\n{refusal}"
            raise EnvsolveError(message) from None
        self._record(inputs, solution)

    def add(self, lines: Sequence[str]) -> None:
        """Add packages to the installed set, with their dependencies, within the plan's limits."""
        own, have = set(map(name_of, lines)), self._setup.installed()
        bounds = [x for x in self._constraints.own(have) if name_of(x) not in own]
        bounds = [line for line in bounds if not violates(line, have)]
        request = self._stated._replace(
            fixed=(),
            requirements=lines,
            constraints=self._constraints.firm(have),
            soft=[*self._constraints.soft(have), *bounds],
            absent=[name for name in self._stated.absent if name not in own],
            optional=(),
        )
        try:
            with resolver(self._setup) as uv:
                request = uv.install(request)
            if own & set(self._setup.installed()) & set(map(name_of, request.deferred)):
                raise UvError("Its metadata is malformed.")
            self.install_deferred(request.deferred)
        except UvError as refusal:
            raise EnvsolveError(f"{', '.join(lines)} cannot be installed:\n{refusal}") from None
        have = self._setup.installed()
        for line in bounds:
            if violates(line, have):
                events.warn(f"{line} became {have[name_of(line)]}, for {', '.join(lines)}.")
        self._settle()

    def install_deferred(self, lines: Sequence[str]) -> list[str]:
        """Install sources that uv could not build or read in isolation. Returns those left out."""
        left_out = []
        for line in lines:
            name = name_of(line)
            if name in FAMILY:  # a lock may list a torch from PyTorch's index among the sources
                self._install_missing_family([line])
                continue
            stated = (with_spec(r, "") for r in self._stated.requirements if name_of(r) == name)
            try:
                self._build_beside(line)
                self.add([next(stated, name)])
            except EnvsolveError:
                if not self._is_optional(name):
                    raise
                left_out.append(name)
        return left_out

    def _present(self) -> Installed:
        return Installed(self._setup.plan, self._setup.sites, self._setup.state)

    def _has_drifted(self, pins: Sequence[str]) -> bool:
        """Whether a package is gone, or was changed to a release outside the limits."""
        have = self._setup.installed()
        companions = {companion.name for companion in self._recipe.packages.companions}
        limits = [line for line in self._constraints.read() if name_of(line) not in companions]
        return (
            any(name_of(pin) not in have for pin in pins)
            or any(violates(line, have) for line in limits)
            or any(failure.fatal for failure in self._present().failures())
        )

    def _is_optional(self, name: str) -> bool:
        """Whether only requirements that the scripts do not use call for a package."""
        stated, present = self._stated, self._present()
        names = {*map(name_of, stated.requirements), *stated.absent} - set(stated.optional)
        if name in stated.optional:
            return True
        return name in present.needed_by(stated.optional) and name not in present.needed_by(names)

    def _is_installed(self, line: str, have: Mapping[str, str]) -> bool:
        """`violates` passes over a label such as +cu118, which tells torch's builds apart."""
        version, label = have.get(name_of(line), ""), line.partition("+")[2]
        same_build = version.endswith(label) and (self._torch_index or "+" not in version)
        return bool(version and same_build and not violates(line, have))

    def _install_missing_family(self, lines: Sequence[str]) -> None:
        setup, have = self._setup, self._setup.installed()
        family = [line for line in lines if not self._is_installed(line, have)]
        if family and not self._recipe.offline:
            self._install_family(family)
        elif family:
            write_atomic(self._constraints.file, b"")  # they may hold the torch of an earlier plan
            if not setup.run(setup.python, "-m", "pip", "install", *self._torch_index, *family):
                raise stopped("packages", "torch", "torch could not be installed; see above.")

    def _install_family(self, lines: Sequence[str]) -> None:
        """`===` replaces a build with another label. `--reinstall` would download gigabytes."""
        exactly = lines if self._torch_index else [line.replace("==", "===") for line in lines]
        try:
            with resolver(self._setup, main_index_only=True, patient=not self._torch_index) as uv:
                uv.run(PipRequest(exactly), "install", "--no-deps", *self._torch_index)
        except UvError as refusal:
            raise _no_torch(refusal) from None

    def _install_lock(self, text: str) -> Solution:
        """The places to look in are the plan's, as a lock holds no login."""
        pins = _pins_in(text)
        entries = [line for line in text.splitlines() if not line.startswith("-")]
        pages = [*torch_pages(self._recipe.torch_index, pins), *self._stated.links]
        request = _to_build(self._stated, versions_of(pins.values()))
        try:
            with resolver(self._setup, main_index_only=True) as uv:
                uv.run(request._replace(fixed=entries, links=pages), "install", "--no-deps")
        except UvError as refusal:
            if refusal.fails_to_get(FAMILY, self._recipe.torch_index):
                raise _no_torch(refusal) from None
            raise
        return Solution(self._stated, pins)

    def _install_resolved(self, kept: Sequence[str], unbuilt: Sequence[str] = ()) -> Solution:
        """`unbuilt` names the packages whose sources have failed, and that must come as wheels."""
        binary = [*self._stated.binary, *unbuilt]
        solution = self._install_isolated(kept, binary)
        request = solution.request
        try:
            left_out = [*request.left_out, *self.install_deferred(request.deferred)]
        except Unbuilt as failure:
            line = failure.line
            if " @ " in line or name_of(line) in binary:
                raise
            events.note(f"{line} does not build. Looking for the nearest release with a wheel.")
            try:
                return self._install_resolved(kept, [*unbuilt, name_of(line)])
            except UvError:
                raise failure from None
        return solution._replace(request=request._replace(left_out=left_out))

    def _install_isolated(self, kept: Sequence[str], binary: Sequence[str]) -> Solution:
        """Install all but the sources that must be built beside the other packages."""
        with resolver(self._setup, "\n".join(kept)) as uv:
            family = self._stand_ins(uv.folder)
            others = [line for line in self._stated.fixed if name_of(line) not in FAMILY]
            limits = [line for line in self._stated.constraints if name_of(line) not in family]
            stated = self._stated._replace(
                fixed=[*family.values(), *others], constraints=limits, binary=binary
            )
            while True:
                solution = uv.resolve(stated)
                pins = {name: line for name, line in solution.pins.items() if name not in family}
                have = self._setup.installed()  # with a system's torch, uv does not see them all
                new = (pin for name, pin in pins.items() if pin != f"{name}=={have.get(name)}")
                rest = [pin for pin in new if name_of(pin) not in FAMILY]
                try:
                    request = _to_build(solution.request, solution.versions)._replace(fixed=rest)
                    if rest:
                        uv.run(request, "install", "--no-deps")
                    break
                except UvError as refusal:  # an sdist whose metadata was read does not compile
                    if not refusal.unbuilt:
                        raise
                    stated = uv.relax(stated, refusal)
        if set(FAMILY) & set(pins):  # a dependency needs a torchvision that the repo does not name
            self._install_family([pins[name] for name in FAMILY if name in pins])
        solution = solution._replace(pins=pins)
        self._constraints.write(solution.versions)
        return solution

    def _stand_ins(self, folder: Path) -> dict[str, str]:
        """Write a wheel with only the metadata of each installed member of torch's family.

        The resolver then sees this very build, whether it came from an index, conda or the system.
        """
        lines = {}
        for name, info in self._setup.metadata_folders().items():
            source = next(filter(Path.exists, (info / "METADATA", info / "PKG-INFO")), None)
            if name in FAMILY and source:
                text = source.read_text(encoding="utf-8", errors="replace")
                stem = name + "-" + text.partition("\nVersion: ")[2].split()[0]
                path = folder / f"{stem}-py3-none-any.whl"
                with zipfile.ZipFile(path, "w") as wheel:
                    wheel.writestr(f"{stem}.dist-info/METADATA", text)
                lines[name] = f"{name} @ {path.as_uri()}"
        return lines

    def _build_beside(self, line: str) -> None:
        """Build a source whose script imports torch, or another package, undeclared."""
        events.note(f"Building {line} beside the installed packages.")
        if not self._setup.windows:
            links.link(self._setup)  # for the headers of torch's own libraries
        with resolver(self._setup) as uv:
            try:
                alone = PipRequest([line], links=self._stated.links)
                uv.run(alone, "install", "--no-deps", "--no-build-isolation")
            except UvError as refusal:
                if not install_with_old_pip(self._setup, uv, line, self._stated.build_tools[1:]):
                    raise Unbuilt(line, refusal) from None

    def _settle(self) -> None:
        self._constraints.write(self._setup.installed())
        self._present().settle()

    def _record(self, inputs: str, solution: Solution) -> None:
        self._settle()
        changes, as_of = deviations(self._stated, solution), self._stated.as_of
        for change in changes:
            events.warn(f"{change.name} {change.stated} became {change.chosen}: {change.why}.")
        if as_of and not solution.request.as_of:
            events.warn(f"the index has no dates, so packages are not those of {as_of}.")
        for name in solution.request.left_out:
            events.warn(
                f"{name} cannot be installed. It is left out, as the scripts do not use it."
            )
        pins = tuple(sorted(solution.pins.values()))
        companions = tuple(one.name for one in self._recipe.packages.companions)
        left_out, deferred = tuple(solution.request.left_out), tuple(solution.request.deferred)
        self._save(
            Record(
                inputs,
                pins,
                tuple(changes),
                left_out,
                deferred,
                self._setup.plan.digest,
                companions,
            )
        )

    def _save(self, record: Record) -> None:
        data = msgspec.json.format(msgspec.json.encode(record))
        write_atomic(self._setup.state / "packages.json", data)


def _no_torch(refusal: UvError) -> StageError:
    return stopped("packages", "torch", f"torch could not be installed.\n{refusal}")


def _pins_in(lock: str) -> dict[str, str]:
    return {name_of(line): line.rstrip(" \\") for line in lock.splitlines() if line[:1].isalnum()}


def _to_build(request: PipRequest, versions: Mapping[str, str]) -> PipRequest:
    """The request that installs resolved pins. Code built for a later NumPy would not import."""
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
