"""Resolving a whole request with uv, for setup and for `lock` alike.

The request is relaxed until it has an answer, and then all that moved is pulled back to the
nearest release that still fits.
"""

import datetime
import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from envsolve.index.pip_config import PYPI
from envsolve.locking.pip_request import PipRequest
from envsolve.locking.relax import relax
from envsolve.locking.uv_errors import UvError
from envsolve.model.plan.packages import Deviation
from envsolve.model.requirements import name_of, spec_of, versions_of, violates
from envsolve.model.versions import minor, rules_out, series, sort_key

ROUNDS = 400
_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL")
_ENDLESS = f"There is no solution after {ROUNDS} changes to the requirements."
# The first would swap the planned torch; the others hold the limits of an earlier install.
UV_IGNORED = ("UV_TORCH_BACKEND", "UV_CONSTRAINT", "PIP_CONSTRAINT")
# Whatever uv.toml says, each line of an answer is a bare name and its version.
PLAIN = ("--no-header", "--no-universal", "--strip-extras", "--strip-markers")
# Runs `uv pip` in the resolver's folder. It returns what uv printed, or raises UvError.
Uv = Callable[[Sequence[str]], str]


class Solution(NamedTuple):
    request: PipRequest  # as it was relaxed
    pins: dict[str, str]  # each package's line: `name==version`, or `name @ URL`
    parents: Mapping[str, set[str]] = {}
    later: Sequence[str] = ()  # requirements with no release of the repo's date that fits

    @property
    def versions(self) -> dict[str, str]:
        return versions_of(self.pins.values())


def limits_on(request: PipRequest, versions: Mapping[str, str]) -> list[str]:
    """Return the known limits that hold beside these packages."""

    def holds(line: str) -> bool:
        return bool(versions.get(name_of(line))) and not violates(line, versions)

    rules = (r for r in request.limits if not r.beside or any(map(holds, r.beside)))
    return [rule.constraint for rule in rules]


def deviations(stated: PipRequest, solution: Solution) -> list[Deviation]:
    """Return each way in which the solution departs from what was first asked for."""
    versions, found = solution.versions, []
    for line in (*stated.requirements, *stated.soft):
        if violates(line, versions):
            name = name_of(line)
            if others := solution.request.conflicts.get(name, ["a requirement"]):
                why = f"it does not fit with {', '.join(others)}"
            else:
                why = "no such release installs on this Python and platform"
            found.append(Deviation(name, spec_of(line), versions[name], why))
    for cap in solution.request.lifted:
        why = "a package asks for an older one, and is installed beside it all the same"
        found.append(Deviation(cap.name, cap.spec, versions.get(cap.name) or cap.version, why))
    told = {deviation.name for deviation in found}
    own = _needed(solution, set(solution.pins)) - told  # torch's libraries move with torch
    for line in stated.locked:
        if (name := name_of(line)) in own and violates(line, versions):
            why = "the authors' lock has a release that does not fit this plan"
            found.append(Deviation(name, spec_of(line), versions[name], why))
            told.add(name)
    for name in solution.later:
        if name not in told:
            why = "no release of that time fits"
            found.append(Deviation(name, f"as of {stated.as_of}", versions[name], why))
    return found


def cached_index(env: Mapping[str, str], newest: bool = False) -> tuple[list[str], dict[str, str]]:
    """Return the main index as lines of uv.toml, with PyPI's cache headers, and variables to set.

    From a mirror that sends none, uv would fetch each file and build each sdist in every round.
    An index that a variable names has no such settings, so the variable is emptied.
    For the `newest` releases, listings keep their own headers: uv never refreshes the others early.
    """
    mirror = next(filter(None, map(env.get, _INDEX_VARIABLES)), "")
    if mirror and not re.match("https?://", mirror):
        return [], {}
    lines = ["[[index]]", 'name = "envsolve"', f"url = {json.dumps(mirror or PYPI)}"]
    lines.append("default = true" if mirror else "explicit = true")  # the user's uv.toml may choose
    listings = "" if newest else 'api = "max-age=600", '
    lines.append(f'cache-control = {{ {listings}files = "max-age=365000000, immutable" }}')
    return lines, dict.fromkeys(_INDEX_VARIABLES, "")


class Resolver:
    def __init__(self, uv: Uv, folder: Path, kept: str, index: Sequence[str]) -> None:
        """The pins in `kept` stay wherever the request still admits them."""
        self._index = index
        self._uv, self.folder, self._kept = uv, folder, kept
        self._retried: set[tuple[str, str]] = set()  # each command and source whose build failed
        self._tools: dict[str, Sequence[str]] = {}  # for each command, the last that served
        self._torch_needs: set[str] = set()  # torch's and the tools' own dependencies
        self._failed_build = ""  # after one, a later error says only that there is no wheel

    def resolve(self, stated: PipRequest) -> Solution:
        """Return the solution that departs least from `stated`. Raises UvError if none is."""
        self._torch_needs = set()
        kept = (*self._kept.splitlines(), *stated.preferred)
        self._kept = "\n".join(
            {name_of(x): x.rstrip(" \\") for x in kept if x[:1].isalnum()}.values()
        )
        floors = self._floors(stated, stated.requirements)
        # Without these, uv would take an ancient release rather than report a conflict.
        guards = [f"{name}>={minor(str(sort_key(floor)))}" for name, floor in floors.items()]
        soft = [*stated.soft, *limits_on(stated, {})]
        request = stated._replace(soft=[*guards, *soft])
        while True:
            solution = self._restored(self._relaxed(request), soft)
            solution = self._nearest(stated, self._with_preferred(solution), floors)
            versions = solution.versions
            new = [line for line in limits_on(stated, versions) if line not in soft]
            if not any(violates(line, versions) for line in new):
                return solution
            soft += new
            request = solution.request._replace(soft=[*solution.request.soft, *new])

    def install(self, request: PipRequest) -> PipRequest:
        """Install a request, and return it as it had to be relaxed. What fits already stays."""
        for _ in range(ROUNDS):
            try:
                self.run(request, "install")
                return request
            except UvError as error:
                request = self.relax(request, error)
        raise UvError(_ENDLESS)

    def relax(self, request: PipRequest, error: UvError) -> PipRequest:
        relaxed = relax(request, error)
        if relaxed is None:
            raise UvError(self._failed_build + error.text)
        if relaxed.binary != request.binary:
            self._failed_build = error.text
        return relaxed

    def run(self, request: PipRequest, *words: str) -> str:
        """Run `uv pip`. A source that fails to build is tried alone with the other tools."""
        command = words[0]
        tools = self._tools.get(command, request.build_tools[0])
        try:
            return self._uv([*words, *self._arguments(request, command, tools)])
        except UvError as error:
            line, key = error.unbuilt, (command, error.unbuilt)
            if not line or error.needs_torch or error.real_names or key in self._retried:
                raise
            failures = [error]
        self._retried.add(key)
        alone = request._replace(fixed=[line], requirements=(), as_of=None)
        for tools in request.build_tools[1:]:
            try:
                self._uv([*words, *self._arguments(alone, command, tools)])
            except UvError as error:
                if error.unbuilt == line:
                    failures.append(error)
                    continue
            # What other tools have built stays in uv's cache, so these can serve from now on.
            self._tools[command] = tools
            return self.run(request, *words)
        # A missing module counts only if no set of tools got past it.
        raise max(failures, key=lambda failure: (failure.needs_torch, not failure.needs_module))

    def _compile(self, request: PipRequest, *options: str) -> Solution:
        options += ("--output-file=pins.txt", "--annotate", "--annotation-style=line", *PLAIN)
        listing = self.run(request, "compile", *options)
        rows = re.findall(r"^(\w.*?)(?:\s+# via (.*?))?\s*$", listing, re.MULTILINE)
        pins = {name_of(line): line for line, _ in rows}
        parents = {name_of(line): set(via.split(", ")) & set(pins) for line, via in rows}
        return Solution(request, pins, parents)

    def _relaxed(self, request: PipRequest, *options: str) -> Solution:
        for _ in range(ROUNDS):
            try:
                return self._compile(request, *options)
            except UvError as error:
                fixed = set(map(name_of, request.fixed))
                if request.as_of and not self._torch_needs and fixed & set(error.names):
                    request = self._undate_torch_needs(request)
                else:
                    request = self.relax(request, error)
        raise UvError(_ENDLESS)

    def _undate_torch_needs(self, request: PipRequest) -> PipRequest:
        """Lift the date for all of torch's dependencies at once: a young torch needs a dozen."""
        own = [line for line in request.fixed if name_of(line) not in ("torchvision", "torchaudio")]
        alone = request._replace(fixed=own, requirements=(), soft=(), as_of=None)
        self._torch_needs = set(self._compile(alone).pins)
        return request._replace(dates={**request.dates, **dict.fromkeys(self._torch_needs)})

    def _floors(self, request: PipRequest, lines: Sequence[str]) -> dict[str, str]:
        """Return the release that each dated package had at the repo's date, if it had one."""
        lines = [line for line in lines if " @ " not in line and request.date_of(name_of(line))]
        dated = request._replace(fixed=(), dates=request.earlier, binary=())
        while lines:
            try:
                return self._compile(dated._replace(requirements=lines), "--no-deps").versions
            except UvError as error:
                rest = [line for line in lines if name_of(line) not in error.names]
                lines = [] if rest == lines or error.lacks_dates else rest
        return {}

    def _restored(self, solution: Solution, soft: Sequence[str]) -> Solution:
        """Put back each dropped soft constraint that turns out not to have been in the way."""
        for line in soft:
            if violates(line, solution.versions):
                request = solution.request
                try:
                    solution = self._compile(request._replace(soft=[*request.soft, line]))
                except UvError:
                    continue
        return solution

    def _with_preferred(self, solution: Solution) -> Solution:
        """Put back the preferred pins that uv passed over, as far as they fit."""
        request, versions = solution.request, solution.versions
        free = _needed(solution, set(solution.pins)) - set(map(name_of, request.fixed))
        missed = [x for x in request.preferred if name_of(x) in free and violates(x, versions)]
        while missed:
            dates = {**request.dates, **dict.fromkeys(map(name_of, missed))}
            try:
                return self._compile(request._replace(soft=[*request.soft, *missed], dates=dates))
            except UvError as error:
                named = {*error.names, name_of(error.unbuilt)}
                rest = [line for line in missed if name_of(line) not in named]
                missed = rest if rest != missed else []
        return solution

    def _nearest(self, stated: PipRequest, solution: Solution, known: dict[str, str]) -> Solution:
        """Pull each package that relaxing moved back towards its pin, or the repo's date."""
        request, versions = solution.request, solution.versions
        direct = set(map(name_of, request.requirements)) & set(versions)
        settled = {name_of(line) for line in stated.preferred if not violates(line, versions)}
        moved = {
            name
            for name in _needed(solution, self._torch_needs) - settled
            if versions[name] and stated.date_of(name) and request.date_of(name) != request.as_of
        }
        free = stated._replace(constraints=(), soft=())
        floors = {**self._floors(free, sorted(moved - set(known))), **known, **request.anchors}
        anchored = set(request.anchors) & {*direct, *map(name_of, request.overrides)} - settled
        pulled = {
            name: floor
            for name, floor in floors.items()
            if name in moved | anchored and sort_key(versions.get(name, "0")) > sort_key(floor)
        }
        if pulled:
            solution = self._pulled_back(solution, pulled, direct)
        later = [
            name
            for name in sorted(moved & direct)
            if sort_key(solution.versions[name]) > sort_key(floors.get(name, "0"))
        ]
        return solution._replace(later=later)

    def _pulled_back(
        self, solution: Solution, floors: dict[str, str], direct: set[str]
    ) -> Solution:
        """Find the lowest release from each floor on that fits, while the other lines stay put."""
        request, versions = solution.request, solution.versions
        held = {*direct, *map(name_of, request.fixed)} - set(floors)
        lowest = request._replace(
            fixed=[*request.fixed, *(f"{name}>={floor}" for name, floor in floors.items())],
            constraints=[
                *request.constraints,
                *(f"{name}=={versions[name]}" for name in held if versions.get(name)),
                *(f"{name}<={versions[name]}" for name in floors),
            ],
        )
        found = self._relaxed(lowest, "--resolution=lowest-direct")
        request = request._replace(binary=found.request.binary)
        specs = (_settled(name, floor, found.versions) for name, floor in floors.items())
        final = request._replace(
            constraints=[*request.constraints, *specs],
            dates={**request.dates, **dict.fromkeys(floors)},
        )
        return self._relaxed(final)._replace(request=request)

    def _arguments(self, request: PipRequest, command: str, tools: Sequence[str]) -> list[str]:
        write_lines(self.folder / "pins.txt", [self._kept])
        write_lines(self.folder / "uv.toml", [*self._index, *self._build_settings(request)])
        files = {
            "requirements": [*request.links, *request.fixed, *request.requirements],
            "constraints": [*request.constraints, *request.soft],
            "overrides": request.overrides,
            "excludes": request.absent,
            "build-constraints": [*tools, "torch<0"],  # no isolated build gets a torch of its own
        }
        words = []
        for name, lines in files.items():
            write_lines(self.folder / f"{name}.in", lines)
            if name == "requirements" and command == "compile":
                words.append(f"{name}.in")
            elif lines:
                words.append(f"--{name}={name}.in")
        if request.links:
            words.append("--index-strategy=unsafe-best-match")
        words += [f"--only-binary={name}" for name in request.binary]
        if request.as_of:
            words.append(f"--exclude-newer={end_of(request.as_of)}")
            for name, date in request.dates.items():
                words.append(f"--exclude-newer-package={name}={end_of(date) if date else 'false'}")
        return words

    def _build_settings(self, request: PipRequest) -> list[str]:
        helpers = json.dumps(list(request.build_helpers))
        helped = {f"{name_of(line)} = {helpers}" for _, line in self._retried}
        names = {name_of(line) for line in request.fixed if line[:1].isalnum()}
        key = f'{{ ENVSOLVE_BUILT_AGAINST = "{request.built_against}" }}'
        keyed = (f"{name} = {key}" for name in names if request.built_against)
        return ["[extra-build-dependencies]", *helped, "[extra-build-variables]", *keyed]


def write_lines(path: Path, lines: Sequence[str]) -> str:
    """Write an input file of a solver, and return its name."""
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path.name


def _needed(solution: Solution, torch_needs: set[str]) -> set[str]:
    """Return the packages that something other than torch and the build tools needs."""
    request = solution.request
    fixed = set(map(name_of, request.fixed))
    needed = (set(solution.pins) - torch_needs) | set(map(name_of, request.requirements))
    while True:
        more = {name for name, parents in solution.parents.items() if parents & needed} - fixed
        if more <= needed:
            return needed & set(solution.pins)
        needed |= more


def _settled(name: str, floor: str, lowest: Mapping[str, str]) -> str:
    """Return a constraint to its floor, or else to the nearest minor release that fits."""
    version = lowest.get(name, floor)
    return name + (series(version) if rules_out(f"=={floor}", version) else f"=={version}")


def end_of(date: datetime.date) -> str:
    """Return a day's last second in UTC. A bare date would be read in the machine's time zone."""
    return f"{date}T23:59:59Z"
