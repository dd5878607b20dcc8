"""Resolving a whole request with uv, for setup and for `lock` alike.

The request is relaxed until it has an answer, and then all that moved is pulled back to the
nearest release that still fits.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from envsolve.locking.relax import Refusal, Request, relax
from envsolve.model.plan.packages import Deviation
from envsolve.model.requirements import name_of, order, rules_out, series, spec_of, violates

ROUNDS = 400
_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL")
_PYPI = "https://pypi.org/simple"
_ENDLESS = f"There is no solution after {ROUNDS} changes to the requirements."
# The first would swap the planned torch; the others hold the limits of an earlier install.
UV_IGNORED = ("UV_TORCH_BACKEND", "UV_CONSTRAINT", "PIP_CONSTRAINT")
# Whatever uv.toml says, each line of an answer is a bare name and its version.
PLAIN = ("--no-header", "--no-universal", "--strip-extras", "--strip-markers")
# Runs `uv pip` in the resolver's folder. It returns what uv printed, or raises Refusal.
Uv = Callable[[Sequence[str]], str]


class Solution(NamedTuple):
    request: Request  # as it was relaxed
    pins: dict[str, str]  # each package's line: `name==version`, or `name @ URL`
    parents: Mapping[str, set[str]] = {}
    later: Sequence[str] = ()  # requirements with no release of the repo's date that fits

    @property
    def versions(self) -> dict[str, str]:
        return versions_of(self.pins.values())


def versions_of(lines: Iterable[str]) -> dict[str, str]:
    return {name_of(line): spec_of(line).lstrip("=") for line in lines}


def limits_on(request: Request, versions: Mapping[str, str]) -> list[str]:
    """The known limits that hold beside these packages."""

    def holds(line: str) -> bool:
        return bool(versions.get(name_of(line))) and not violates(line, versions)

    rules = (r for r in request.limits if not r.beside or any(map(holds, r.beside)))
    return [rule.constraint for rule in rules]


def deviations(stated: Request, solution: Solution) -> list[Deviation]:
    def reason(name: str) -> str:
        rivals = solution.request.rivals.get(name, ["a requirement"])
        alone = "no such release installs on this Python and platform"
        return f"it does not fit with {', '.join(rivals)}" if rivals else alone

    versions = solution.versions
    found = [
        Deviation(name_of(line), spec_of(line), versions[name_of(line)], reason(name_of(line)))
        for line in (*stated.requirements, *stated.soft)
        if violates(line, versions)
    ]
    why = "a package asks for an older one, and is installed beside it all the same"
    for name, spec, version in solution.request.capped:
        found.append(Deviation(name, spec, versions.get(name) or version, why))
    why, told = "no release of that time fits", {deviation.name for deviation in found}
    later = (name for name in solution.later if name not in told)
    return found + [Deviation(name, f"as of {stated.as_of}", versions[name], why) for name in later]


def cached_index(env: Mapping[str, str], newest: bool = False) -> tuple[list[str], dict[str, str]]:
    """The main index as lines of uv.toml, with PyPI's cache headers, and variables to set.

    From a mirror that sends none, uv would fetch each file and build each sdist in every round.
    An index that a variable names has no such settings, so the variable is emptied.
    For the `newest` releases, listings keep their own headers: uv never refreshes the others early.
    """
    mirror = next(filter(None, map(env.get, _INDEX_VARIABLES)), "")
    if mirror and not re.match("https?://", mirror):
        return [], {}
    lines = ["[[index]]", 'name = "envsolve"', f"url = {json.dumps(mirror or _PYPI)}"]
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
        self._torchs: set[str] = set()  # torch's and the tools' own dependencies
        self._failed_build = ""  # after one, a later refusal says only that there is no wheel

    def resolve(self, stated: Request) -> Solution:
        self._torchs = set()
        floors = self._floors(stated, stated.requirements)
        # Without these, uv would take an ancient release rather than report a conflict.
        guards = [f"{n}>={order(v).major}.{order(v).minor}" for n, v in floors.items()]
        precautions = [*stated.soft, *limits_on(stated, {})]
        request = stated._replace(soft=[*guards, *precautions])
        while True:
            solution = self._restored(self._relaxed(request), precautions)
            solution = self._nearest(stated, solution, floors)
            versions = solution.versions
            new = [line for line in limits_on(stated, versions) if line not in precautions]
            if not any(violates(line, versions) for line in new):
                return solution
            precautions += new
            request = solution.request._replace(soft=[*solution.request.soft, *new])

    def install(self, request: Request) -> Request:
        """Relaxed as far as it must be. Whatever is installed and fits stays as it is."""
        for _ in range(ROUNDS):
            try:
                self.run(request, "install")
                return request
            except Refusal as refusal:
                request = self.relax(request, refusal)
        raise Refusal(_ENDLESS)

    def relax(self, request: Request, refusal: Refusal) -> Request:
        relaxed = relax(request, refusal)
        if relaxed is None:
            raise Refusal(self._failed_build + refusal.text)
        if relaxed.binary != request.binary:
            self._failed_build = refusal.text
        return relaxed

    def run(self, request: Request, *words: str) -> str:
        """`uv pip`. A source that fails to build is tried alone with each other set of tools."""
        command = words[0]
        tools = self._tools.get(command, request.build_tools[0])
        try:
            return self._uv([*words, *self._arguments(request, command, tools)])
        except Refusal as refusal:
            line, key = refusal.unbuilt, (command, refusal.unbuilt)
            if not line or refusal.needs_torch or refusal.real_names or key in self._retried:
                raise
            failures = [refusal]
        self._retried.add(key)
        alone = request._replace(fixed=[line], requirements=(), as_of=None)
        for tools in request.build_tools[1:]:
            try:
                self._uv([*words, *self._arguments(alone, command, tools)])
            except Refusal as refusal:
                if refusal.unbuilt == line:
                    failures.append(refusal)
                    continue
            # What other tools have built stays in uv's cache, so these can serve from now on.
            self._tools[command] = tools
            return self.run(request, *words)
        # A missing module counts only if no set of tools got past it.
        raise max(failures, key=lambda failure: (failure.needs_torch, not failure.needs_module))

    def _compile(self, request: Request, *options: str) -> Solution:
        options += ("--output-file=pins.txt", "--annotate", "--annotation-style=line", *PLAIN)
        listing = self.run(request, "compile", *options)
        rows = re.findall(r"^(\w.*?)(?:\s+# via (.*?))?\s*$", listing, re.MULTILINE)
        pins = {name_of(line): line for line, _ in rows}
        parents = {name_of(line): set(via.split(", ")) & set(pins) for line, via in rows}
        return Solution(request, pins, parents)

    def _relaxed(self, request: Request, *options: str) -> Solution:
        for _ in range(ROUNDS):
            try:
                return self._compile(request, *options)
            except Refusal as refusal:
                fixed = set(map(name_of, request.fixed))
                if request.as_of and not self._torchs and fixed & set(refusal.names):
                    request = self._undate_torchs(request)
                else:
                    request = self.relax(request, refusal)
        raise Refusal(_ENDLESS)

    def _undate_torchs(self, request: Request) -> Request:
        """A torch from after the date needs a dozen packages as young: they move in one step."""
        own = [line for line in request.fixed if name_of(line) not in ("torchvision", "torchaudio")]
        alone = request._replace(fixed=own, requirements=(), soft=(), as_of=None)
        self._torchs = set(self._compile(alone).pins)
        return request._replace(dates={**request.dates, **dict.fromkeys(self._torchs)})

    def _floors(self, request: Request, lines: Sequence[str]) -> dict[str, str]:
        """The release that each dated package had at the repo's date, if it had one."""
        lines = [line for line in lines if " @ " not in line and request.date_of(name_of(line))]
        dated = request._replace(fixed=(), dates={}, binary=())
        while lines:
            try:
                return self._compile(dated._replace(requirements=lines), "--no-deps").versions
            except Refusal as refusal:
                rest = [line for line in lines if name_of(line) not in refusal.names]
                lines = [] if rest == lines or refusal.lacks_dates else rest
        return {}

    def _restored(self, solution: Solution, precautions: Sequence[str]) -> Solution:
        """With each dropped precaution that turns out not to have been in the way."""
        for line in precautions:
            if violates(line, solution.versions):
                request = solution.request
                try:
                    solution = self._compile(request._replace(soft=[*request.soft, line]))
                except Refusal:
                    continue
        return solution

    def _nearest(self, stated: Request, solution: Solution, known: dict[str, str]) -> Solution:
        request, versions = solution.request, solution.versions
        direct = set(map(name_of, request.requirements)) & set(versions)
        moved = {n for n in _needed(solution, self._torchs) if stated.date_of(n) and versions[n]}
        moved = {name for name in moved if request.date_of(name) != request.as_of}
        free = stated._replace(constraints=(), soft=())
        floors = {**self._floors(free, sorted(moved - set(known))), **known, **request.anchors}
        anchored = set(request.anchors) & {*direct, *map(name_of, request.overrides)}
        pulled = {
            name: floor
            for name, floor in floors.items()
            if name in moved | anchored and order(versions.get(name, "0")) > order(floor)
        }
        if pulled:
            held = {*direct, *map(name_of, request.fixed)} - set(pulled)
            lowest = request._replace(
                fixed=[*request.fixed, *(f"{name}>={floor}" for name, floor in pulled.items())],
                constraints=[
                    *request.constraints,
                    *(f"{name}=={versions[name]}" for name in held if versions.get(name)),
                    *(f"{name}<={versions[name]}" for name in pulled),
                ],
            )
            found = self._relaxed(lowest, "--resolution=lowest-direct")
            request = request._replace(binary=found.request.binary)
            specs = (_settled(name, floor, found.versions) for name, floor in pulled.items())
            final = request._replace(
                constraints=[*request.constraints, *specs],
                dates={**request.dates, **dict.fromkeys(pulled)},
            )
            solution = self._relaxed(final)._replace(request=request)
        versions = solution.versions
        later = (n for n in moved & direct if order(versions[n]) > order(floors.get(n, "0")))
        return solution._replace(later=sorted(later))

    def _arguments(self, request: Request, command: str, tools: Sequence[str]) -> list[str]:
        self._write("pins.txt", [self._kept])
        self._write("uv.toml", [*self._index, *self._build_settings(request)])
        files = {
            "requirements": [*request.links, *request.fixed, *request.requirements],
            "constraints": [*request.constraints, *request.soft],
            "overrides": request.overrides,
            "excludes": request.absent,
            "build-constraints": [*tools, "torch<0"],  # no isolated build gets a torch of its own
        }
        words = []
        for name, lines in files.items():
            self._write(f"{name}.in", lines)
            if name == "requirements" and command == "compile":
                words.append(f"{name}.in")
            elif lines:
                words.append(f"--{name}={name}.in")
        words += ["--index-strategy=unsafe-best-match"] if request.links else []
        words += [f"--only-binary={name}" for name in request.binary]
        if request.as_of:
            words.append(f"--exclude-newer={_end_of(request.as_of)}")
            for name, date in request.dates.items():
                words.append(f"--exclude-newer-package={name}={_end_of(date) if date else 'false'}")
        return words

    def _build_settings(self, request: Request) -> list[str]:
        helpers = json.dumps(list(request.build_helpers))
        helped = {f"{name_of(line)} = {helpers}" for _, line in self._retried}
        names = {name_of(line) for line in request.fixed if line[:1].isalnum()}
        key = f'{{ ENVSOLVE_BUILT_AGAINST = "{request.built_against}" }}'
        keyed = (f"{name} = {key}" for name in names if request.built_against)
        return ["[extra-build-dependencies]", *helped, "[extra-build-variables]", *keyed]

    def _write(self, name: str, lines: Sequence[str]) -> None:
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _needed(solution: Solution, torchs: set[str]) -> set[str]:
    """The packages that something other than torch and the build tools needs."""
    request = solution.request
    fixed = set(map(name_of, request.fixed))
    needed = (set(solution.pins) - torchs) | set(map(name_of, request.requirements))
    while True:
        more = {name for name, parents in solution.parents.items() if parents & needed} - fixed
        if more <= needed:
            return needed & set(solution.pins)
        needed |= more


def _settled(name: str, floor: str, lowest: Mapping[str, str]) -> str:
    """Back at its floor, or else at the last patch of the nearest minor release that fits."""
    version = lowest.get(name, floor)
    return name + (series(version) if rules_out(f"=={floor}", version) else f"=={version}")


def _end_of(date: str) -> str:
    """In UTC, as a bare date would be read in the machine's time zone."""
    return f"{date}T23:59:59Z"
