"""Versions in sentences: "tested with PyTorch 1.9 and 1.10", "CUDA 11.0 or later"."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from envsolve.model import lazy
from envsolve.scanning.dependencies import specs
from envsolve.scanning.dependencies.findings import Form, Subject

_NUMBER = r"v?\d{1,2}(?:\.(?:\d{1,2}|[x*])){1,2}(?![\d%]|\.\d)"
_MENTION = lazy.compile(
    r"(?<![\w/.-])(?P<name>py-?torch|torch|python|cuda)3?"
    r"(?:[ -]?toolkit| sdk| with cuda(?= -- )| (?:-- )?(?:[a-z]+ ){0,4}tested (?:with|on))?"
    r"[ :(|{-]{0,4}(?:versions?|ver\.?)?[ :]{0,2}(?:(?:is|of|should be|must be) )?"
    r"(?P<operator>[<>=~]=?|at least|from)? ?"
    rf"(?P<versions>{_NUMBER}(?:(?:, ?| ?/ ?|,? (?:and|or|&) ){_NUMBER}){{0,8}}|1[0-3]\b(?!\.\d))"
    r"(?P<local>\+cu\d+)?"
    rf"(?: ?(?:~|-|\u2013|to) ?(?P<until>{_NUMBER})"
    rf"|,? (?:and |but )?(?P<below><=?) ?(?P<limit>{_NUMBER}))?"
    r"(?P<later>\+(?! ?cu)|,? \(?(?:or|and) (?:later|higher|newer|above|greater|up|more))?"
    r"(?P<earlier> \(?(?:or|and) (?:earlier|lower|older|below))?"
)
_PLAUSIBLE = {"python": r"2\.7|3\.", "torch": r"[0-3]\.", "cuda": r"([7-9]|1\d)\b"}
_TESTED = lazy.compile(
    r"\b(test(ed)?|verified|developed|experiments|we (use|used|ran|run)|trained|implemented"
    r"|(our|my) (environment|setup|machine))\b"
)
_NOT_A_STATEMENT = lazy.compile(
    r"\b(not|no longer|cannot|never|if|unless|except|switch|errors?|bugs?|issues?|fails?|broken"
    r"|incompatible|deprecated|dropped|up to|binaries|pre-?built|older)\b"
    r"|n't|^\W*for (cuda|py|torch)"
)


class NamedVersion(NamedTuple):
    name: Subject
    spec: str
    form: Form
    versions: list[str]  # empty for a bound
    local: str  # "+cu113"


def plain(line: str) -> str:
    """A line in lower case, without markup."""
    line = re.sub(r"\]\([^()\s]*\)|<https?://[^<>]*>|https?://\S+", "", line.lower())
    line = re.sub(r"\\ge?q?\b|≥|⩾|=>", ">=", line).replace("≤", "<=").replace("：", ":")  # noqa: RUF001
    return " ".join(re.sub(r"[`\[\]\\$\"]|(?<!\d\.)\*|\b_+|_+\b", "", line).split())


def says_tested(text: str) -> bool:
    return bool(_TESTED.search(text))


def denies(text: str) -> bool:
    return bool(_NOT_A_STATEMENT.search(text))


def mentions(text: str, tested: bool) -> Iterator[NamedVersion]:
    """The versions in plain `text`. `tested` says that it is an item under "tested with:"."""
    for sentence in re.split(r"(?<=[a-z\d)][.;!]) ", text):
        for match in _MENTION.finditer(sentence):
            name: Subject = "python" if match["name"] == "python" else "torch"
            name = "cuda" if match["name"] == "cuda" else name
            versions = [v.lstrip("v") for v in re.findall(r"v?\d[\d.x*]*", match["versions"])]
            versions = [v for v in versions if re.match(_PLAUSIBLE[name], v)]
            denied = re.match(
                r" (is|are|does|will|was) ?(not|n't|un|in|need)", sentence[match.end() :]
            )
            if not versions or denied or denies(sentence[: match.start()]):
                continue
            ran = tested or says_tested(sentence[: match.end()])
            local = match["local"] or ""
            if bound := specs.valid(_bound(match, versions)):
                # A lone upper bound in mid-sentence starts advice for old systems.
                if bound.startswith(">") or not match.start() or "requir" in sentence:
                    yield NamedVersion(name, bound, Form.TESTED if ran else Form.RULE, [], local)
            else:
                form = Form.TESTED if ran else Form.PROSE
                yield NamedVersion(name, specs.any_of(versions), form, versions, local)


def _bound(match: re.Match[str], versions: list[str]) -> str:
    low, operator = _number(versions[0]), match["operator"] or ""
    if match["until"]:
        return f">={low},{_at_most(_number(match['until']))}"
    if operator == "<":
        return f"<{low}"
    if operator == "<=" or match["earlier"]:
        return _at_most(low)
    if not (match["later"] or operator in (">", ">=", "at least", "from")):
        return ""
    if not match["limit"]:
        return f">={low}"  # those who write "> 1.7" mean 1.7 too
    limit = _number(match["limit"])
    return f">={low}," + (f"<{limit}" if match["below"] == "<" else _at_most(limit))


def _number(version: str) -> str:
    return re.sub(r"^v|\.[x*].*", "", version)


def _at_most(version: str) -> str:
    """Return the upper bound that "up to" means: 1.10 takes in 1.10.2."""
    head, dot, last = version.rpartition(".")
    return f"<={version}" if "." in head else f"<{head}{dot}{int(last) + 1}"
