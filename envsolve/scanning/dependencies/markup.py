"""Markdown, reStructuredText, HTML and plain text as the same lines: heading, code or prose."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from envsolve.model import lazy
from envsolve.scanning.dependencies.findings import MAX_LINE_CHARS
from envsolve.scanning.dependencies.pip import logical_lines

FOLDED = 7  # the level of the summary of a folded part, and with no text that of its end
_FENCE = lazy.compile(r"(?:[>*+-] |\d+\. )?(`{3,}(?!`)|~{3,}(?!~))([^`]*)")
_LITERAL = lazy.compile(r"^\.\. code\b|^(?!\.\.).*::$")  # reStructuredText's blocks
_UNDERLINE = lazy.compile(r"([=~^-])\1{2,}")
_USAGE_LABEL = lazy.compile(r"(?i)\*\*((?:\w+ ){0,2}(?:usage|inference|training|demo)):?\*\*:?")
# The first form is an option with its placeholder, as in `--out <some folder>`.
_TAG = lazy.compile(
    r"((?<!\S)--?[a-zA-Z][\w-]*[ =]<(?!br)\w[^<>=]*>)|</?[a-zA-Z][\w-]*(?:\s[^<>]*)?/?>"
)


class DocLine(NamedTuple):
    number: int
    text: str
    code: bool = False
    heading: int = 0  # its level
    indent: int = 0
    source: str = ""  # with its markup
    language: str = ""  # of its block of code


def lines(text: str) -> Iterator[DocLine]:
    """Yield what a reader sees: comments are left out, and continued commands joined."""
    text = re.sub(r"(?s)<!--.*?(?:-->|\Z)", lambda m: "\n" * m[0].count("\n"), text)
    rows = [(n, line) for n, line in logical_lines(text) if len(line) <= MAX_LINE_CHARS]
    indents = [0, *(len(row) - len(row.lstrip()) for row in text.expandtabs(4).split("\n")), 0]
    fence, literal = "", MAX_LINE_CHARS  # lines indented by more than `literal` are code
    language, in_pre = "", False
    for (number, line), (_, following) in zip(rows, [*rows[1:], (0, "")], strict=False):
        if line and indents[number] <= literal:
            literal = indents[number] if not fence and _LITERAL.search(line) else MAX_LINE_CHARS
        if marks := _FENCE.fullmatch(line):
            closes = fence and marks[1].startswith(fence) and not marks[2]
            fence = "" if closes else fence or marks[1]
            language = "".join(re.findall(r"\w+", marks[2].lower())[:1])
            if not fence:
                yield DocLine(number, "")  # ends the block, and what its introduction said of it
            else:
                yield DocLine(number, "", code=True, indent=indents[number], source=line)
        elif fence or indents[number] > literal or (indents[number] >= 4 and line.startswith("#")):
            yield DocLine(number, line, code=True, language=language)
        elif hashes := re.match(r"#{1,6}(?!#)", line):
            yield DocLine(number, _visible(line.strip("# ")), heading=len(hashes[0]))
        elif label := _USAGE_LABEL.fullmatch(line):
            yield DocLine(number, label[1], heading=6)
        elif "<summary" in line and (summary := _visible(line)):
            yield DocLine(number, summary, heading=FOLDED)
        elif line.startswith("</details"):
            pass
        elif tag := re.match(r"<h([1-6])\b", line):
            yield DocLine(number, _visible(line), heading=int(tag[1]))
        elif line and _UNDERLINE.fullmatch(following) and len(line) < 80:
            yield DocLine(number, line, heading="=-~^".index(following[0]) + 1)
        elif line and not (_UNDERLINE.fullmatch(line) or line.startswith(".. code")):
            visible = _visible(line)
            in_pre |= "<pre" in line
            code = visible.startswith("#") or (in_pre and "`" not in visible)
            yield DocLine(number, visible, code, indent=indents[number], source=line)
            in_pre &= "</pre" not in line
        if "</details" in line and not fence:
            yield DocLine(number, "", heading=FOLDED)


def _visible(line: str) -> str:
    if "<" in line:
        line = _TAG.sub(r"\1", re.sub(r"</?code\b[^<>]*>", "`", line))
    if "&" not in line or "://" in line:
        return line.strip()
    import html  # with a table of 2,000 names

    return html.unescape(line).strip()
