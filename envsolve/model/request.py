"""What the user asks of a plan, and the flags that it is typed as."""

import datetime
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, TypedDict, cast, get_args

from msgspec.structs import asdict, replace
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envsolve.model import specs
from envsolve.model.errors import InputError
from envsolve.model.outages import Outage
from envsolve.model.project.readings import Reading
from envsolve.model.values import Origin, Value
from envsolve.model.versions import both, shown

ALL_SOURCES: frozenset[Origin] = frozenset(get_args(Origin))
_EXAMPLES = {"python": "3.10", "torch": "2.1", "cuda": "12.1", "compiler": "11"}
_ALIASES = {
    "pytorch": "torch",
    "nvcc": "cuda",
    "toolkit": "cuda",
    "gcc": "compiler",
    "msvc": "compiler",
}


class Flags(TypedDict, total=False):
    """The flags of `envsolve resolve`, under the same names."""

    gpu: str | Sequence[str]
    driver: str | None
    platform: str | None
    glibc: str | None
    python: str | float | None
    torch: str | float | None
    cuda: str | float | None
    compiler: str | float | None
    prefer: str
    strict: bool
    sources: str | Iterable[str] | None
    as_of: str | datetime.date | None
    entry: str | Sequence[str]
    extra: str | Sequence[str]
    skip: str | Sequence[str]
    with_: str | Sequence[str]
    trust_checkpoints: bool


class Repair(Value, frozen=True):
    """What a failed start showed that the environment needs."""

    requirement: str
    why: str
    conda: bool = False


class Request(Value, frozen=True, kw_only=True):
    """The flags, checked. The versions are PEP 440 specs, and an empty one allows any."""

    gpu: tuple[str, ...] = ()
    platform: str = ""
    driver: str = ""
    glibc: str = ""
    python: str = ""
    torch: str = ""  # it may end in a variant: "==2.1.2+cu118"
    cuda: str = ""
    compiler: str = ""
    prefer: Literal["faithful", "latest"] = "faithful"
    sources: frozenset[Origin] = ALL_SOURCES
    as_of: datetime.date | None = None
    strict: bool = False
    entry: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    with_: tuple[str, ...] = ()  # requirements, URLs, and paths from the repo
    trust_checkpoints: bool = False
    # No flag gives these.
    added: tuple[str, ...] = ()  # by `envsolve add`, and then those of `with_`
    editable: tuple[str, ...] = ()  # the names among them that are linked to their source
    repairs: tuple[Repair, ...] = ()
    readings: tuple[Reading, ...] = ()
    outages: tuple[Outage, ...] = ()

    def updated(self, flags: Flags) -> "Request":
        """Return a copy with each flag that is given in place of its own."""
        if unknown := flags.keys() - Flags.__annotations__.keys():
            raise TypeError(f"unknown flag: {', '.join(sorted(unknown))}")
        given = ((name, value) for name, value in flags.items() if value not in (None, (), []))
        return replace(self, **{name: _checked(name, value) for name, value in given})

    @property
    def other_repos(self) -> tuple[str, ...]:
        return tuple(filter(specs.is_place, self.with_))

    @property
    def with_packages(self) -> tuple[str, ...]:
        return tuple(value for value in self.with_ if not specs.is_place(value))

    def adding(self, lines: tuple[str, ...], editable: tuple[str, ...]) -> "Request":
        """Return a copy that demands these lines, and the requirements of `with_`."""
        added = tuple(dict.fromkeys((*lines, *self.with_packages)))
        return replace(self, added=added, editable=editable)

    def narrowed(self, limits: Mapping[str, str]) -> "Request":
        """Return a copy with further specs on its versions."""
        return replace(self, **{n: both(s, getattr(self, n)) for n, s in limits.items()})

    def without(self, *outages: Outage) -> "Request":
        return replace(self, outages=tuple(dict.fromkeys((*self.outages, *outages))))

    def within(self, repo: Path, *, stored: bool = False) -> "Request":
        """Make each path relative to the repo. A `stored` one may be that of another clone."""

        def seen(values: tuple[str, ...], *, names: bool) -> tuple[str, ...]:
            paths = (v if names and _is_name(v) else _within(v, repo, stored) for v in values)
            return tuple(paths)

        return replace(
            self,
            entry=seen(self.entry, names=False),
            extra=seen(self.extra, names=True),
            skip=seen(self.skip, names=True),
            with_=tuple(_from_repo(v, repo) if os.path.isabs(v) else v for v in self.with_),
        )

    def words(self, but: "Request | None" = None) -> Iterator[str]:
        """Yield it as a command line, without what is the default or the same in `but`."""
        for name, value in asdict(self).items():
            flag = "--" + name.strip("_").replace("_", "-")
            if name not in Flags.__annotations__ or value == getattr(but or Request(), name):
                continue
            if value is True:
                yield flag
            elif value != getattr(Request(), name):
                text = ",".join(sorted(value)) if name == "sources" else shown(str(value))
                for word in value if isinstance(value, tuple) else (text,):
                    yield from (flag, word)


def _from_repo(path: str, repo: Path) -> str:
    if Path(path).anchor != repo.anchor:
        raise InputError(f"--with {path} is on another drive", "Put both repos on one drive.")
    way = Path(os.path.relpath(path, repo)).as_posix()
    return way if way.startswith("..") else f"./{way}"


def _is_name(value: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*", value))


def _within(value: str, repo: Path, stored: bool) -> str:
    """Make a path relative to the repo, if it leads into it from somewhere else."""
    typed = Path(os.path.expanduser(value)) if value.isprintable() else Path()
    if not typed.is_absolute() and (stored or (".." not in typed.parts and _has(repo, typed))):
        return value
    full = Path(os.path.abspath(typed))
    for top in reversed((full, *full.parents)):  # the repo may be reached through a link
        if Path(os.path.realpath(top)) == repo and _has(repo, full.relative_to(top)):
            return full.relative_to(top).as_posix()
    if Path(os.path.realpath(full)).is_relative_to(repo) and typed.is_absolute():
        return Path(os.path.realpath(full)).relative_to(repo).as_posix()
    tails = (Path(*full.parts[start:]) for start in range(1, len(full.parts)) if stored)
    return next((tail.as_posix() for tail in tails if _has(repo, tail)), value)


def _has(repo: Path, path: Path) -> bool:
    return os.path.lexists(repo / path)


def _checked(name: str, value: object) -> object:
    if name in _EXAMPLES:
        return version_spec(name, str(value))
    if name == "sources":
        return source_set(cast(Iterable[str], value))
    if name == "as_of":
        return _day(cast(str, value))
    if name == "prefer":
        if str(value).lower() not in ("faithful", "latest"):
            raise InputError(f"--prefer {value!r} is not known", "Choose faithful or latest.")
        return str(value).lower()
    if name == "with_":
        values = map(str, value) if isinstance(value, list | tuple) else (str(value),)
        return tuple(dict.fromkeys(specs.with_value(text) for text in values if text.strip()))
    kind = type(getattr(Request(), name))
    if kind is tuple:
        return tuple(map(str, value)) if isinstance(value, list | tuple) else (str(value),)
    return kind(value)


def version_spec(name: str, text: str) -> str:
    """Turn a flag into a spec: `2.1` is any 2.1.x. Python and CUDA lose a third number."""
    typed = text.strip().lower().removeprefix("v")
    typed = re.sub(r"^cu(\d\d)(\d)$", r"\1.\2", typed) if name == "cuda" else typed
    bare = re.sub(r"(?<=[\d*x])\+cu\d+$", "", typed) if name == "torch" else typed
    variant = typed.removeprefix(bare)
    if exact := re.fullmatch(r"=?=?\s*(\d{1,4}(?:\.\d{1,6}){0,2})(?:\.[*x])?", bare, re.ASCII):
        parts = exact[1].split(".")[: 2 if name in ("python", "cuda") else 3]
        return f"=={'.'.join(parts)}{'' if len(parts) == 3 else '.*'}{variant}"
    try:
        if "+" not in bare and "===" not in bare:
            return f"{SpecifierSet(bare)}{variant}"
    except InvalidSpecifier:
        pass
    example = _EXAMPLES[name]
    raise InputError(
        f"{text!r} is not a {name} version", f"Write it like {example}, or like '>={example}'."
    )


def question(text: str) -> tuple[str, str]:
    """Return the part and the spec of a `--why-not` such as `torch==2.1`."""
    parts = re.fullmatch(r"\s*([a-z]+)\s*(\S.*)", text.lower())
    name = _ALIASES.get(parts[1], parts[1]) if parts else ""
    if parts is None or name not in _EXAMPLES:
        raise InputError(
            f"--why-not cannot answer for {text!r}",
            "Ask about torch, python, cuda, gcc or msvc, as in --why-not torch==2.1.",
        )
    return name, version_spec(name, parts[2])


def source_set(names: str | Iterable[str] | None) -> frozenset[Origin]:
    if names is None:
        return ALL_SOURCES
    text = names if isinstance(names, str) else ",".join(names)
    chosen = frozenset(text.lower().replace(",", " ").split())
    if not chosen or chosen - ALL_SOURCES:
        raise InputError(
            f"--sources {text!r} is not a list of sources",
            f"Choose from: {', '.join(sorted(ALL_SOURCES))}.",
        )
    return cast(frozenset[Origin], chosen)


def _day(value: str | datetime.date) -> datetime.date:
    try:
        return datetime.date.fromisoformat(value.strip()) if isinstance(value, str) else value
    except ValueError as error:
        raise InputError(f"{value!r} is not a date", "Write --as-of 2023-10-31.") from error
