"""Which of the authors' statements about Python, torch and CUDA to believe."""

import re
from typing import get_args

from msgspec.structs import replace

from envsolve.kb import Knowledge
from envsolve.model.project import Statement
from envsolve.model.versions import admits, overlap
from envsolve.scanning.dependencies import specs
from envsolve.scanning.dependencies.findings import WINDOWS, Claim, Findings, Form, Subject, Trust

_MAX_CLAIMS = 200


def ranked(found: Findings) -> tuple[Statement, ...]:
    """Return the statements, the most trusted first for each name, and note contradictions."""
    _imply_torch(found)
    by_name: dict[str, list[Claim]] = {name: [] for name in get_args(Subject)}
    for claim in found.claims:
        if found.is_only_for_windows(claim.place):
            claim = replace(claim, statement=replace(claim.statement, marker=WINDOWS))
        if _replaces_installed(found, claim):
            claim = replace(claim, trust=Trust.FILE, form=Form.OVERRIDING)
        by_name[claim.statement.name].append(claim)
    distinct: dict[tuple[str, ...], Statement] = {}
    for named in filter(None, by_name.values()):
        claims = sorted(named, key=_order)[:_MAX_CLAIMS]
        competing = [claim for claim in claims if _on_linux(claim) == _on_linux(claims[0])]
        best = _best(competing)
        _report_contradictions(found, best, competing)
        if best.form == Form.LOCKED:  # the solver would prefer what is said of Linux alone
            claims = [
                c
                for c in claims
                if c.form == Form.LOCKED or not (c.statement.marker and _on_linux(c))
            ]
        for s in (claim.statement for claim in (best, *claims)):
            distinct.setdefault((s.name, s.spec, s.strength, s.marker, s.evidence.file), s)
    return tuple(distinct.values())


def _replaces_installed(found: Findings, claim: Claim) -> bool:
    """Whether the docs install that torch right after the repo's own list, and so over it."""
    pin, at = claim.statement, claim.statement.evidence
    is_command = (pin.name, claim.trust, claim.form) == ("torch", Trust.DOCS, Form.DECLARED)
    if not (is_command and specs.pinned(pin.spec)):
        return False
    before = [place.evidence for _, place in found.mentioned if not place.optional]
    before += (package.evidence for package, trust in found.locals if trust <= Trust.DOCS)
    return any(other.file == at.file and 0 <= at.line - other.line <= 1 for other in before)


def _on_linux(claim: Claim) -> bool:
    marker = claim.statement.marker
    return not re.search("platform|os_name", marker) or specs.holds_on_linux(marker)


def _order(claim: Claim) -> tuple[int, ...]:
    return not _on_linux(claim), claim.trust, claim.form, specs.pinned(claim.statement.spec) is None


def _best(claims: list[Claim]) -> Claim:
    """Return the first, unless it is a bound and the authors also ask for one version within it."""
    top = claims[0]
    bound = top.statement.spec
    if specs.pinned(bound):
        return top
    ruled = {claim.statement.evidence.file for claim in claims if claim.form == Form.RULE}
    for claim in claims:
        pin = claim.statement
        trusted = claim.trust <= (Trust.NAMED if top.trust == Trust.NAMED else Trust.DOCS)
        asked = pin.strength != "tested" and pin.evidence.file not in ruled
        asked |= top.statement.strength == "enforced"  # that range only says what would install
        if trusted and asked and specs.pinned(pin.spec) and overlap(pin.spec, bound):
            return claim
    return top


def _report_contradictions(found: Findings, best: Claim, claims: list[Claim]) -> None:
    chosen = best.statement
    if best.form == Form.LOCKED:  # the other builds that the repo offers are no contradiction
        claims = [c for c in claims if c.trust <= Trust.DOCS and c.form != Form.IMPLIED]
    claims = [c for c in claims if c.trust < Trust.ASIDE and not c.place.extra]
    others = {c.statement.spec: c.statement for c in reversed(claims)}
    # Two pins with markers of their own are for different machines.
    competing = (s for s in reversed(others.values()) if not (s.marker and chosen.marker))
    if chosen.evidence.file.lower().endswith((".md", ".rst", ".sh")):  # it offers a choice
        competing = (s for s in competing if s.evidence.file != chosen.evidence.file)
    clashing = [s for s in competing if not overlap(s.spec, chosen.spec)]
    if clashing:
        listed = ", ".join(f"{s.evidence} says {s.spec}" for s in clashing[:3])
        found.contradictions.append(
            f"the repo contradicts itself on {chosen.name}: "
            f"following {chosen.spec} ({chosen.evidence}), though {listed}"
        )


def _imply_torch(found: Findings) -> None:
    """State the release of torch that each pin of torchvision or torchaudio works with."""
    pins = [m for m in found.packages if m.requirement.name in ("torchvision", "torchaudio")]
    for mention in pins[:_MAX_CLAIMS]:
        pin, releases = mention.requirement, Knowledge().torches.values()
        paired = [
            r.version for r in releases if (v := getattr(r, pin.name)) and admits(pin.spec, v)
        ]
        if paired and specs.pinned(pin.spec):
            place = replace(mention.place, optional=pin.optional)
            found.state("torch", specs.any_of(paired), place, Form.IMPLIED, marker=pin.marker)
