"""Which of the authors' statements about Python, torch and CUDA to believe."""

from envsolve.kb import Knowledge
from envsolve.project import Statement
from envsolve.scanning.dependencies import specs
from envsolve.scanning.dependencies.findings import Claim, Findings, Form, Place, Trust
from envsolve.specs import overlap
from envsolve.versions import admits

_MAX_CLAIMS = 200


def ranked(found: Findings) -> tuple[Statement, ...]:
    """Most trusted first for each name. Contradictions are added to the warnings."""
    _imply_torch(found)
    statements: list[Statement] = []
    for name in ("python", "torch", "cuda"):
        claims = sorted((c for c in found.claims if c.statement.name == name), key=_order)
        claims = claims[:_MAX_CLAIMS]
        if claims:
            best = _best(claims)
            _report_contradictions(found, best, claims)
            distinct: dict[tuple[str, str, str], Statement] = {}
            for s in (claim.statement for claim in (best, *claims)):
                distinct.setdefault((s.spec, s.strength, s.evidence.file), s)
            statements += distinct.values()
    return tuple(statements)


def _order(claim: Claim) -> tuple[int, ...]:
    return claim.trust, claim.form, specs.pinned(claim.statement.spec) is None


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
    clashing = [s for s in reversed(others.values()) if not overlap(s.spec, chosen.spec)]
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
            found.state("torch", specs.any_of(paired), place, Form.IMPLIED)
