"""What a log shows: its causes, root cause first, and the versions that it names."""

import re
from collections.abc import Iterator, Mapping
from typing import BinaryIO, NamedTuple

from envsolve.kb import Knowledge
from envsolve.kb.schema.diagnosis import Signature
from envsolve.repair.diagnosis import exceptions, lookups
from envsolve.repair.diagnosis.packages import Installs
from envsolve.repair.diagnosis.signatures import wordings
from envsolve.repair.diagnosis.stream import Hit, LogBlock, blocks

_VERSIONS = ("python", "torch", "torch_cuda", "cuda", "gcc", "msvc", "sm", "driver")
# Marks that the ranking itself reads.
_FAULT, _FAILED, _SUCCEEDED, _WINDOWS = "fault", "failed", "succeeded", "windows"
_RANKS = {"error": 0, "symptom": 1, "outcome": 2, "notice": 3}
_MOST_RAISED = 16
_WARNING = re.compile(r"\wWarning: |\bWARNING\b|^\[?W\d{0,4} |: W \w+/")
_GPU = re.compile(r"(?i)\bcu(da|dnn|blas)|\bgpus?\b|nvidia")


class LogFacts(NamedTuple):
    causes: list[tuple[Signature, Hit]]
    versions: dict[str, str]  # by the names in _VERSIONS, and `platform`
    fault: Hit | None  # the first specific error, known or not
    installs: Installs


def read(log: BinaryIO, signatures: Mapping[str, Signature]) -> LogFacts:
    hits, raised, installs = _gather(log, signatures)
    found = []
    for name, entry in signatures.items():
        applies = hits.keys() >= {name, *entry.needs} and hits.keys().isdisjoint(entry.unless)
        if applies and (written := _as_written(entry, hits[name])):
            found.append((entry, written))
    versions = {"platform": "win-64"} if _WINDOWS in hits else {}
    for _, hit in found:
        for name, value in _versions(hit.groups):
            versions.setdefault(name, value)
    # Where several signatures match one line, the table has the more specific one first.
    by_line: dict[tuple[int, str], tuple[Signature, Hit]] = {}
    for entry, hit in found:
        if _was_survived(hit, hits) or _is_overtaken(entry, hit, raised, signatures):
            continue
        if entry.cause and entry.when.holds(**versions | {"sm": hit.groups.get("arch", "")}):
            context = lookups.Context(hit, hit.groups | versions, installs, Knowledge())
            if refined := lookups.refined(entry, context):
                by_line.setdefault((hit.line, hit.text), (refined, hit))
    for hit in raised:
        known = by_line.get((hit.line, hit.text))
        explained = exceptions.signature(hit)
        if explained and (not known or _RANKS[explained.weight] < _RANKS[known[0].weight]):
            by_line[hit.line, hit.text] = explained, hit
    ranked = sorted(by_line.values(), key=lambda pair: (_RANKS[pair[0].weight], pair[1].line))
    causes = [pair for pair in ranked if pair[0].weight in ("error", "symptom")]
    causes = causes or [pair for pair in by_line.values() if pair[0].weight == "outcome"][:1]
    if not causes and _FAULT not in hits and (_FAILED in hits or _SUCCEEDED not in hits):
        causes = list(by_line.values())[:1]
    first: dict[str, tuple[Signature, Hit]] = {}
    for entry, hit in causes:
        first.setdefault(entry.cause, (entry, hit))
    return LogFacts(list(first.values()), versions, hits.get(_FAULT), installs)


def _as_written(entry: Signature, hit: Hit) -> Hit | None:
    """Return the hit with the groups of the entry's `text`, if its line matches that too."""
    found = re.search(entry.text, hit.text)
    groups = {name: value for name, value in found.groupdict().items() if value} if found else {}
    return found and hit._replace(groups=hit.groups | groups)


def _was_survived(hit: Hit, hits: Mapping[str, Hit]) -> bool:
    """Tell whether the error was in a trial compile of a build that then succeeded."""
    ended_well = _SUCCEEDED in hits and _FAILED not in hits and hit.line < hits[_SUCCEEDED].line
    return ended_well and "Error" not in hit.text


def _is_overtaken(
    entry: Signature, hit: Hit, raised: list[Hit], signatures: Mapping[str, Signature]
) -> bool:
    """Tell whether it is only a warning, and the program went on to fail in another matter."""
    later = [error.text for error in raised if error.line > hit.line]
    if not later or entry.needs or not _WARNING.search(hit.text):
        return False
    errors = LogBlock("\n".join(later), 0)
    if any(map(errors.search, wordings(entry, signatures))):
        return False
    is_specific = any(map(errors.search, wordings(signatures[_FAULT], signatures)))
    return is_specific and not (_GPU.search(hit.text) and _GPU.search(errors.text))


def _gather(
    log: BinaryIO, signatures: Mapping[str, Signature]
) -> tuple[dict[str, Hit], list[Hit], Installs]:
    """Collect, in one pass, each signature's first hit, the exceptions and the packages."""
    sought = {name: wordings(entry, signatures) for name, entry in signatures.items()}
    hits: dict[str, Hit] = {}
    raised: list[Hit] = []
    installs = Installs()
    for block in blocks(log):
        installs.feed(block.text)
        raised += block.raised()
        del raised[_MOST_RAISED // 2 : -_MOST_RAISED // 2]
        for name, forms in list(sought.items()):
            if seen := [hit for form in forms if (hit := block.search(form))]:
                hits[name] = min(seen, key=lambda hit: hit.line)
                del sought[name]
    return hits, raised, installs


def _versions(groups: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield each in its usual form. Tags leave the dot out, and MSVC 19's folders say 14."""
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
