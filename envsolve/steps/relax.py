"""What uv is asked to resolve, and the one policy for relaxing it. Written by envsolve."""

import datetime
import re
from typing import Any, Callable, Dict, List, Mapping, NamedTuple, Optional, Sequence, Tuple

FAMILY = ("torch", "torchvision", "torchaudio")
STEP = datetime.timedelta(days=365)
ROUNDS = 200


class Request(NamedTuple):
    fixed: Sequence[str]  # torch and the toolkit, which are never relaxed
    requirements: Sequence[str] = ()
    constraints: Sequence[str] = ()
    strict: bool = False  # whether `requirements` are never relaxed either
    soft: Sequence[str] = ()  # constraints that give way to anything else
    as_of: Optional[str] = None
    dates: Mapping[str, Optional[str]] = {}  # a package's own; None for no limit
    binary: Sequence[str] = ()  # packages that must come as wheels
    absent: Sequence[str] = ()  # packages that another step installs
    deferred: Sequence[str] = ()  # requirements that cannot be built before torch is there
    links: Sequence[str] = ()  # index options, as a requirements file spells them

    def date_options(self) -> List[str]:
        """In UTC, as a bare date would be read in the machine's time zone."""
        options = [f"--exclude-newer={self.as_of}T23:59:59Z"]
        for name, date in self.dates.items():
            end = f"{date}T23:59:59Z" if date else "false"
            options.append(f"--exclude-newer-package={name}={end}")
        return options if self.as_of else []


def request_for(plan: Mapping[str, Any]) -> Request:
    recipe, packages = plan["recipe"], plan["recipe"]["packages"]
    fixed = (*recipe["torch"], *recipe["toolkit"], *recipe["tools"])
    links = (f"{index['option']} {index['url']}" for index in packages["indexes"])
    return Request(
        fixed=fixed,
        requirements=packages["requirements"],
        constraints=[c for c in packages["constraints"] if c not in packages["soft"]],
        strict=plan["request"]["strict"],
        soft=packages["soft"],
        as_of=packages["as_of"],
        dates=dict.fromkeys((*map(name_of, fixed), *packages["undated"])),
        absent=[c["name"] for c in packages["companions"] if c["compiled"] or not c["with_deps"]],
        links=[re.sub("^--index-url", "--extra-index-url", link) for link in links],
    )


def name_of(line: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", line)[0]).lower()


def renamed(line: str, name: str) -> str:
    return re.sub(r"^[\w.-]+", name, line)


def series(version: str) -> str:
    """`version` and the later patches of its minor release."""
    major, minor, *_ = map(int, re.findall(r"\d+", version + ".0"))
    return f">={version},<{major}.{minor + 1}"


def wider(spec: str) -> List[str]:
    """What a pin is relaxed to, in turn: its minor release, its major, then any."""
    floor = re.search(r"[=>~]=(\d+)((?:\.\d+)*)", spec)
    steps = [series(floor[0][2:]), f">={floor[0][2:]},<{int(floor[1]) + 1}"] if floor else []
    steps = (
        steps[len(steps) - steps[::-1].index(spec) :] if spec in steps else steps * ("==" in spec)
    )
    return [*steps, ""] if spec else []


def solve(request: Request, attempt: Callable[[Request], str]) -> Tuple[Request, str]:
    """Relax until `attempt` has no refusal to return. The last request, and the refusal if any."""
    failed_build = ""  # after one, a later refusal says only that there is no wheel
    for _ in range(ROUNDS):
        refusal = attempt(request)
        relaxed = _relax(request, refusal) if refusal else None
        if relaxed is None:
            break
        failed_build = failed_build or refusal * ("Failed to" in refusal)
        request = relaxed
    return request, refusal and failed_build + refusal


def _relax(request: Request, refusal: str) -> Optional[Request]:
    wrong = re.search(r"metadata name `([\w.-]+)` does not match given name `(.+?)`", refusal)
    if wrong:  # the name before a URL may be only that of its repo
        lines = [
            renamed(r, wrong[1]) if name_of(r) == wrong[2] else r for r in request.requirements
        ]
        if lines != list(request.requirements):
            return request._replace(requirements=lines)
    built = re.search(r"Failed to (?:download and )?build `([^`]+)`", refusal)
    if built:
        return _avoid_build(request, built[1], refusal)
    proof = refusal.partition("No solution found")[2].partition("hint:")[0]
    if proof and request.as_of and "missing an upload date" in refusal:
        return request._replace(as_of=None)
    names = re.findall(r"(?<![\w.-])[a-z][\w.-]*\w", proof)
    hidden = re.findall(r"`([\w.-]+)` was filtered by|Wheels are required for `([\w.-]+)`", refusal)
    soft = [line for line in request.soft if name_of(line) in names]
    later = _later(request, ["".join(found) for found in hidden])
    if soft and not later:
        return request._replace(soft=[line for line in request.soft if line != soft[0]])
    return later or _widen(request, names, proof)


def _avoid_build(request: Request, line: str, refusal: str) -> Optional[Request]:
    name = name_of(line)
    if name in (*request.absent, *request.binary):
        return None
    if " @ " not in line and not re.search(r"named ['\"]?torch|\btorch<0", refusal):
        return request._replace(binary=[*request.binary, name])
    return request._replace(
        requirements=[r for r in request.requirements if name_of(r) != name],
        absent=[*request.absent, name],
        deferred=[*request.deferred, line],
    )


def _later(request: Request, names: Sequence[str]) -> Optional[Request]:
    """Move on the date of each package that the refusal names."""
    dates: Dict[str, Optional[str]] = dict(request.dates)
    for name in set(names):
        date = dates.get(name, request.as_of)
        if date:
            day = datetime.datetime.strptime(date, "%Y-%m-%d") + STEP
            dates[name] = str(day.date()) if day < datetime.datetime.now() else None
    return request._replace(dates=dates) if dates != request.dates else None


def _widen(request: Request, names: Sequence[str], proof: str) -> Optional[Request]:
    """Widen one pin. That of a dependency gives way before that of the package which needs it."""
    found = (re.match(r"([\w.-]+(?:\[.*\])?)([=<>~!].*)", line) for line in request.requirements)
    pins = [pin for pin in found if pin and name_of(pin[0]) in names]
    if request.strict or not pins:
        return None
    pin = max(pins, key=lambda pin: f"depends on {name_of(pin[0])}" in proof)
    line = pin[1] + wider(pin[2])[0]
    return request._replace(
        requirements=[line if r == pin[0] else r for r in request.requirements],
        # An exact pin is exempt from the date; a range must not be, or it takes the newest.
        dates={name: date for name, date in request.dates.items() if name != name_of(line)},
    )
