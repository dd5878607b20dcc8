"""From the signatures of failures to the patterns that a log is searched for."""

import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from envsolve.kb import Knowledge
from envsolve.kb.schema.diagnosis import Signature
from envsolve.model.errors import InputError

_SYMBOL = "<symbol>"
_SHORTEST_KEY = 3


class Wording(NamedTuple):
    """A pattern for squeezed text, with a literal that each of its matches holds."""

    key: bytes
    pattern: bytes
    signature: str

    def compiled(self) -> re.Pattern[bytes]:
        """Compile it on demand: compiling them all would take longer than reading a log."""
        try:
            return re.compile(self.pattern, re.MULTILINE)
        except re.error as error:
            raise _invalid(self.signature, str(error)) from error


def load_signatures() -> dict[str, Signature]:
    found = {entry.id: entry for entry in Knowledge().signatures}
    for entry in found.values():
        if unknown := {*entry.needs, *entry.unless, entry.like or entry.id} - found.keys():
            raise _invalid(entry.id, f"it refers to {', '.join(sorted(unknown))}")
    return found


def wordings(entry: Signature, signatures: Mapping[str, Signature]) -> list[Wording]:
    patterns = [*entry.patterns, *(signatures[entry.like].patterns if entry.like else ())]
    group = f"(?P{_SYMBOL}{entry.symbol})"
    return [
        _wording(entry.id, re.sub(f"(?<!P){_SYMBOL}", lambda _: group, pattern))
        for pattern in patterns
        if entry.symbol or not re.search(f"(?<!P){_SYMBOL}", pattern)
    ]


@cache
def _wording(name: str, pattern: str) -> Wording:
    squeezed = re.sub(
        r"(\\.|\(\?P)|[A-Z]", lambda m: m[1] or m[0].lower(), re.sub("[ '\"`]", "", pattern)
    )
    # Blank all but the characters that are sure to be matched, then take their longest run.
    rest = re.sub(r"\\(.)|\[(?:\\.|[^\]])+\]|[.^$]", _literal, squeezed)
    groups = 1
    while groups:
        rest, groups = re.subn(r"\([^()]*\)", "\0", rest)
    runs = re.split("\0", re.sub(r".(?:[?*]|\{[\d,]+\})\??|\+\??", "\0", rest))
    key = bytes(ord(c) % 128 for c in max(runs, key=len))
    if "|" in rest or len(key) < _SHORTEST_KEY:
        raise _invalid(name, f"`{pattern}` has no plain text outside its groups")
    return Wording(key, squeezed.encode(), name)


def _literal(found: re.Match[str]) -> str:
    """Move an escaped sign out of ASCII, where it is not taken for syntax. Blank a class."""
    sign = found[1]
    return chr(ord(sign) + 128) if sign and not sign.isalnum() else "\0"


def _invalid(name: str, why: str) -> InputError:
    return InputError(
        f"the signature {name} is not valid: {why}",
        "Correct it in your overlay; the shipped signatures.toml describes the format.",
    )
