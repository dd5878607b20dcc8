"""Which of the authors' statements about Python, torch and CUDA to believe."""

import re

from msgspec.structs import replace
from packaging.markers import Marker

from envsolve.kb import Knowledge
from envsolve.model.project import Statement
from envsolve.model.specs import overlap
from envsolve.model.versions import admits
from envsolve.scanning.dependencies import specs
from envsolve.scanning.dependencies.findings import WINDOWS, Claim, Findings, Form, Place, Trust

_MAX_CLAIMS = 200
_LINUX = {
    "sys_platform": "linux",
    "platform_system": "Linux",
    "os_name": "posix",
    "platform_machine": "x86_64",
    "extra": "",
}


def ranked(found: Findings) -> tuple[Statement, ...]:
    """Most trusted first for each name. Contradictions are added to the warnings."""
    _imply_torch(found)
    statements: list[Statement] = []
    for name in ("python", "torch", "cuda"):
        named = (_marked(found, c) for c in found.claims if c.statement.name == name)
        claims = sorted(named, key=_order)[:_MAX_CLAIMS]
        if claims:
            rivals = [c for c in claims if _on_linux(c) == _on_linux(claims[0])]
            best = _best(rivals)
            _report_contradictions(found, best, rivals)
            distinct: dict[tuple[str, ...], Statement] = {}
            for s in (claim.statement for claim in (best, *claims)):
                distinct.setdefault((s.spec, s.strength, s.marker, s.evidence.file), s)
            statements += distinct.values()
    return tuple(statements)


def _marked(found: Findings, claim: Claim) -> Claim:
    if not claim.windows or found.is_for_any_platform(claim.statement.evidence.file):
        return claim
    return replace(claim, statement=replace(claim.statement, marker=WINDOWS))


def _on_linux(claim: Claim) -> bool:
    marker = claim.statement.marker
    try:
        return not re.search("platform|os_name", marker) or Marker(marker).evaluate(_LINUX)
    except (ValueError, KeyError):
        return False


def _order(claim: Claim) -> tuple[int, ...]:
    return not _on_linux(claim), claim.trust, claim.form, specs.pinned(claim.statement.spec) is None


def _best(claims: list[Claim]) -> Claim:
    """The first, unless it is a bound and the authors also ask for one version within it."""
    top = claims[0]
    bound = top.statement.spec
    if specs.pinned(bound):
        return top
    ruled = {claim.statement.evidence.file for claim in claims if claim.form == Form.RULE}
    for claim in claims:
        pin = claim.statement
        trusted = claim.trust <= (Trust.NAMED if top.trust == Trust.NAMED else Trust.DOCS)
        asked = pin.strength != "tested" and pin.evidence.file not in ruled
        if trusted and asked and specs.pinned(pin.spec) and overlap(pin.spec, bound):
            return claim
    return top


def _report_contradictions(found: Findings, best: Claim, claims: list[Claim]) -> None:
    chosen = best.statement
    others = {c.statement.spec: c.statement for c in reversed(claims) if c.trust < Trust.ASIDE}
    # Two pins with markers of their own are for different machines.
    rivals = (s for s in reversed(others.values()) if not (s.marker and chosen.marker))
    if chosen.evidence.file.lower().endswith((".md", ".rst", ".sh")):  # it offers a choice
        rivals = (s for s in rivals if s.evidence.file != chosen.evidence.file)
    clashing = [s for s in rivals if not overlap(s.spec, chosen.spec)]
    if clashing:
        listed = ", ".join(f"{s.evidence} says {s.spec}" for s in clashing[:3])
        found.contradictions.append(
            f"the repo contradicts itself on {chosen.name}: "
            f"following {chosen.spec} ({chosen.evidence}), though {listed}"
        )


def _imply_torch(found: Findings) -> None:
    """Each release of torchvision and torchaudio works with one release of torch."""
    pins = [
        mention
        for mention in found.packages
        if mention.requirement.name in ("torchvision", "torchaudio")
        and specs.pinned(mention.requirement.spec)
    ]
    releases = Knowledge().torches.values() if pins else ()
    for mention in pins[:_MAX_CLAIMS]:
        pin = mention.requirement
        paired = [
            r.version for r in releases if (v := getattr(r, pin.name)) and admits(pin.spec, v)
        ]
        if paired:
            place = Place(pin.evidence.file, mention.trust, pin.optional, pin.evidence.line)
            place = replace(place, platform="windows" if mention.windows else "")
            found.state("torch", specs.any_of(paired), place, Form.IMPLIED, marker=pin.marker)
