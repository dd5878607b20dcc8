"""A log of any size, as overlapping blocks in which layout no longer matters.

Consoles wrap lines anywhere, and quotes differ by compiler, locale and code page. So a block is
searched in a squeezed form: lower-case ASCII with no spaces or quotes, and `/` for `\\`.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import BinaryIO, NamedTuple

import webencodings

from envsolve.repair.diagnosis.signatures import Wording

BLOCK = 1 << 18
_OVERLAP = 4096
_REACH = 1000  # no pattern matches this many characters
_SHOWN = 400
_AROUND = 4000
_MOST_RAISED = 4
_EXCEPTION = re.compile(r"\W{0,40}(?:E +)?[\w.]{0,80}(?:Error|Exception|Conflict|\.py: error): ")

_ESCAPE = re.compile(r"\x1b(?:\[[0-9;?]{0,40}[A-Za-z]|\][^\x07\x1b\n]{0,400}(?:\x07|\x1b\\)|\(B)")
_PREFIX = re.compile(
    r"""\n(?:[ ]{0,12}(?:
        \[?\d{4}-\d\d-\d\d[T ][\d:.,]{8,20}Z?\]?   # a CI's time stamp
      | \[?\d\d:\d\d:\d\d[.\d]{0,10}\]?
      | \#\d{1,4}(?:[ ]\d{1,6}\.\d{1,3})?          # docker build
      | \d{1,6}\.\d{1,3}
      | \[(?:rank\d{1,5}|std(?:out|err))\]:?
      | \d{1,3}> | > | DEBUG
    )[ ]){1,4}""",
    re.VERBOSE,
)
# A traceback quotes the statement that holds a message before it gives the message itself.
_RAISE = re.compile(r"\n[ ]{0,40}raise \w[^\n]{0,300}")
_DROPPED = bytes(range(33)).translate(None, b"\r\n") + b"\"'`\x7f"
_SAME = bytes.maketrans(b"\\\r", b"/\n")


def _squeeze(text: str) -> bytes:
    return text.encode("ascii", "ignore").translate(_SAME, _DROPPED)


def lines_with(words: Iterable[str], text: str) -> list[tuple[int, str]]:
    """Return the start and the first characters of each line that holds one of the words."""
    starts = set()
    for word in words:
        end = 0
        while (at := text.find(word, end)) >= 0:
            starts.add(text.rfind("\n", end, at) + 1)
            end = text.find("\n", at) % (len(text) + 1)
    return [(at, text[at : at + _REACH].partition("\n")[0]) for at in sorted(starts)]


class Hit(NamedTuple):
    line: int
    text: str  # of that line, or the part of it around the match
    groups: dict[str, str]
    before: str = ""  # the text up to that line, and from it on
    after: str = ""


class LogBlock:
    def __init__(self, text: str, first_line: int) -> None:
        # PowerShell's `>>` appends UTF-16 to a file of any encoding, which leaves NULs.
        text = _ESCAPE.sub("", text.replace("\0", "")).replace("\r\n", "\n")
        self.text = _RAISE.sub("\n", _PREFIX.sub("\n", "\n" + text))[1:]
        self._first_line = first_line
        self._cased = _squeeze(self.text)
        self._lines = self._cased.lower()
        self._joined = self._lines.replace(b"\n", b"")
        self._holds: dict[bytes, bool] = {}

    def search(self, wording: Wording) -> Hit | None:
        """Return the first match within a line, else the first across lines."""
        key = wording.key
        if key not in self._holds:
            self._holds[key] = key in self._joined
        if not self._holds[key]:
            return None
        pattern = wording.compiled()
        if found := _near(key, pattern, self._lines):
            start = _start(found) - self._lines.count(b"\n", 0, _start(found))
            return self._hit(start, found, self._cased)
        if found := _near(key, pattern, self._joined):
            return self._hit(_start(found), found, self._cased.replace(b"\n", b""))
        return None

    def raised(self) -> Iterator[Hit]:
        """Yield the last lines of its first and its last few tracebacks."""
        lines = lines_with(("Error: ", "Exception: ", "Conflict: ", ".py: error: "), self.text)
        found = [(at, line) for at, line in lines if _EXCEPTION.match(line)]
        for at, line in dict.fromkeys(found[:_MOST_RAISED] + found[-_MOST_RAISED:]):
            number = self._first_line + self.text.count("\n", 0, at)
            yield Hit(number, _excerpt(line, 0), {}, *self._around(at))

    def _around(self, at: int) -> tuple[str, str]:
        return self.text[max(0, at - _AROUND) : at], self.text[at : at + _AROUND]

    def _hit(self, start: int, found: re.Match[bytes], cased: bytes) -> Hit:
        ends = list(accumulate(map(len, self._lines.split(b"\n"))))
        index = bisect_right(ends, start)
        # A progress bar's `\r` starts a new row, but not a new line of the file.
        rows = re.split("([\r\n])", self.text)
        before, after = self._around(sum(map(len, rows[: 2 * index])))
        return Hit(
            before=before,
            after=after,
            line=self._first_line + rows[: 2 * index].count("\n"),
            text=_excerpt(rows[2 * index], start - (ends[index - 1] if index else 0)),
            groups={
                name: cased[slice(*found.span(name))].decode()
                for name, value in found.groupdict().items()
                if value and name != "at"
            },
        )


def _start(found: re.Match[bytes]) -> int:
    return found.start("at" if "at" in found.re.groupindex else 0)


def _near(key: bytes, pattern: re.Pattern[bytes], text: bytes) -> re.Match[bytes] | None:
    """Run the pattern only around `key`, since finding a literal is far quicker."""
    at = text.find(key)
    while at >= 0:
        found = pattern.search(text, max(0, at - _REACH), at + 5 * _REACH)
        if found and found.start() < at + 4 * _REACH:
            return found
        at = text.find(key, at + 4 * _REACH)
    return None


def _excerpt(row: str, squeezed_start: int) -> str:
    if len(row) > _SHOWN and squeezed_start > _SHOWN // 2:
        start = bisect_right(range(len(row)), squeezed_start, key=lambda n: len(_squeeze(row[:n])))
        row = "..." + row[start - _SHOWN // 4 :]
    shown = "".join(c if c.isprintable() else " " for c in row.strip()[: _SHOWN + 1])
    return shown if len(shown) <= _SHOWN else shown[:_SHOWN] + "..."


def blocks(log: BinaryIO) -> Iterator[LogBlock]:
    """Cut a log into blocks. Each ends with a whole line, unless that is longer than a block."""
    decoder = webencodings.IncrementalDecoder("utf-8")
    text, line = "", 1
    while data := log.read(BLOCK):
        text += decoder.decode(data)
        if len(text) > BLOCK:
            end = text.rfind("\n", BLOCK // 2) + 1 or len(text)
            yield LogBlock(text[:end], line)
            kept = text.find("\n", end - _OVERLAP, end - _REACH) + 1 or end - _OVERLAP
            line += text.count("\n", 0, kept)
            text = text[kept:]
    yield LogBlock(text + decoder.decode(b"", final=True), line)
