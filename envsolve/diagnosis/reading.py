"""What a log shows: its causes, root cause first, and the versions that it names."""

import re
from collections.abc import Iterator, Mapping
from typing import BinaryIO, NamedTuple

from envsolve.diagnosis.signatures import wordings
from envsolve.diagnosis.stream import Hit, blocks
from envsolve.kb.schema.diagnosis import Signature

_VERSIONS = ("python", "torch", "torch_cuda", "cuda", "gcc", "msvc", "sm", "driver")
# Marks that the ranking itself reads.
_FAULT, _FAILED, _SUCCEEDED, _WINDOWS = "fault", "failed", "succeeded", "windows"


class Reading(NamedTuple):
    causes: list[tuple[Signature, Hit]]
    versions: dict[str, str]  # by the names in _VERSIONS, and `platform`
    fault: Hit | None  # the first specific error, known or not


def read(log: BinaryIO, signatures: Mapping[str, Signature]) -> Reading:
    hits = _first_hits(log, signatures)
    found = [
        (entry, hits[name])
        for name, entry in signatures.items()
        if name in hits
        and re.search(entry.text, hits[name].text)
        and all(other in hits for other in entry.needs)
        and not any(other in hits for other in entry.unless)
    ]
    versions = {"platform": "win-64"} if _WINDOWS in hits else {}
    for _, hit in found:
        for name, value in _versions(hit.groups):
            versions.setdefault(name, value)
    # Where several signatures match one line, the table has the more specific one first.
    by_line: dict[tuple[int, str], tuple[Signature, Hit]] = {}
    for entry, hit in found:
        if _was_survived(hit, hits):
            continue
        if entry.cause and entry.when.holds(**versions | {"sm": hit.groups.get("arch", "")}):
            by_line.setdefault((hit.line, hit.text), (entry, hit))
    causes = [pair for pair in by_line.values() if pair[0].weight != "notice"]
    if not causes and _FAULT not in hits and (_FAILED in hits or _SUCCEEDED not in hits):
        causes = list(by_line.values())[:1]
    first: dict[str, tuple[Signature, Hit]] = {}
    for entry, hit in sorted(causes, key=lambda pair: (pair[0].weight != "error", pair[1].line)):
        first.setdefault(entry.cause, (entry, hit))
    return Reading(list(first.values()), versions, hits.get(_FAULT))


def _was_survived(hit: Hit, hits: Mapping[str, Hit]) -> bool:
    """Build scripts try compiles that may fail. A Python exception is no such trial."""
    ended_well = _SUCCEEDED in hits and _FAILED not in hits and hit.line < hits[_SUCCEEDED].line
    return ended_well and "Error" not in hit.text


def _first_hits(log: BinaryIO, signatures: Mapping[str, Signature]) -> dict[str, Hit]:
    sought = {name: wordings(entry, signatures) for name, entry in signatures.items()}
    hits: dict[str, Hit] = {}
    for block in blocks(log):
        for name, forms in list(sought.items()):
            if seen := [hit for form in forms if (hit := block.search(form))]:
                hits[name] = min(seen, key=lambda hit: hit.line)
                del sought[name]
    return hits


def _versions(groups: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each in its usual form: tags leave the dot out, and MSVC 19 lives in folders named 14."""
    for name, value in groups.items():
        if name == "python" and "." not in value:
            value = f"{value[0]}.{value[1:]}"
        elif name in ("cuda", "torch_cuda") and "." not in value:
            value = f"{value[:-1]}.{value[-1]}"
        elif name == "msvc":
            value = "19" + value[2:]
        elif name == "sm":
            value = value.replace(".", "")
        if name in _VERSIONS:
            yield name, value
