"""The tables as rows of text, for people to read."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict

from envsolve.kb import Knowledge
from envsolve.kb.schema.toolchain import TorchRelease, When
from envsolve.kb.tables import Entry, table
from envsolve.model.versions import parse

Row = dict[str, str]

_INDEXES = ("pypi", "pytorch", "conda-forge")


def tables(kb: Knowledge) -> dict[str, Sequence[Entry]]:
    """Return each table under the name of its file."""
    found: dict[str, Sequence[Entry]] = {
        t.name: table(t.name, t.kind, kb.where) for t in kb.declared()
    }
    return found | {
        "torch": sorted(kb.torches.values(), key=lambda e: parse(e.version)),
        "torch_builds": sorted(kb.torch_builds, key=lambda e: (parse(e.version), parse(e.cuda))),
        "cuda": sorted(kb.cudas.values(), key=lambda e: parse(e.version)),
        "toolkits": sorted(kb.toolkits, key=lambda e: parse(e.cuda)),
    }


def rows(kb: Knowledge, name: str) -> list[Row]:
    return [
        _torch_row(kb, entry) if isinstance(entry, TorchRelease) else _row(entry)
        for entry in tables(kb)[name]
    ]


def _row(entry: Entry) -> Row:
    return {field: text(value) for field, value in asdict(entry).items() if field != "source"}


def _torch_row(kb: Knowledge, release: TorchRelease) -> Row:
    """Describe a release with a summary of its builds, which is what people look up."""
    builds = [build for build in kb.torch_builds if build.version == release.version]
    pythons = sorted({python for build in builds for python in build.pythons}, key=parse)
    return {
        "torch": release.version,
        "date": str(release.date),
        "python": "-".join(dict.fromkeys(pythons[:1] + pythons[-1:])),
        "c++": str(release.cxx_default),
        "torchvision": release.torchvision,
        "torchaudio": release.torchaudio,
    } | {
        f"cuda: {origin}": text(sorted({b.cuda for b in builds if b.origin == origin}, key=parse))
        for origin in _INDEXES
    }


def text(value: object) -> str:
    if isinstance(value, When):
        terms = value.terms().items()
        return " ".join(f"{n}={spec}" if spec[0].isalpha() else n + spec for n, spec in terms)
    if isinstance(value, Struct):
        return " ".join(text(part) for part in asdict(value).values() if part)
    if isinstance(value, dict):
        return ", ".join(f"{name}: {text(part)}" for name, part in value.items())
    if isinstance(value, tuple | list):
        return " ".join(map(text, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else " ".join(str(value).split())


def aligned(table: list[Row]) -> list[str]:
    """Return a heading and a line for each row."""
    if not table:
        return ["(no entries)"]
    lines = [{name: name for name in table[0]}, *table]
    widths = {name: max(len(line[name]) for line in lines) for name in table[0]}
    return ["  ".join(line[n].ljust(widths[n]) for n in widths).rstrip() for line in lines]
