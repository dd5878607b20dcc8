"""Reading and applying unified diffs, and taking one back out of an edited file."""

import difflib
import os
import re
from typing import NamedTuple

_NO_NEWLINE = b"\n\\ No newline at end of file\n"
# The unchanged lines before and after a change that have to match, the strictest first.
_CONTEXTS = ((9, 9), (1, 1), (3, 0), (0, 3), (1, 0), (0, 1), (0, 0))
_HUNK = re.compile(rb"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")


class Hunk(NamedTuple):
    line: int
    old: list[bytes]
    new: list[bytes]


def _lines(data: bytes) -> list[bytes]:
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def _bare(lines: list[bytes]) -> list[bytes]:
    return [line.rstrip(b"\r\n") for line in lines]


def changes(diff: bytes) -> dict[str, list[Hunk]]:
    """Return the hunks of each file that a unified diff changes."""
    found: dict[str, list[Hunk]] = {}
    hunks: list[Hunk] = []
    old = new = 0  # the lines that the open hunk still lacks
    for line in _lines(re.sub(rb"\n\\ No newline[^\n]*\n?", b"\0\n", diff)):
        head = _HUNK.match(line)
        if old > 0 or new > 0:
            line = line if line.strip(b"\r\n") else b" " + line  # an editor trimmed it
            text = re.sub(rb"\0\n", b"", line[1:])
            if not line.startswith(b"+"):
                hunks[-1].old.append(text)
                old -= 1
            if not line.startswith(b"-"):
                hunks[-1].new.append(text)
                new -= 1
        elif head:
            hunks.append(Hunk(int(head[1]) - 1, [], []))
            old, new = int(head[2] or 1), int(head[3] or 1)
        elif line.startswith(b"+++ "):
            name = line[4:].rstrip(b"\r\n").split(b"\t")[0]
            if name.startswith(b'"'):  # git's quoting, for a name with odd characters
                name = re.sub(rb"\\(\d{3})", lambda m: bytes([int(m[1], 8)]), name[1:-1])
            hunks = found.setdefault(os.fsdecode(re.sub(rb"^b/", b"", name)), [])
    return found


def parse(diff: bytes) -> tuple[str, list[Hunk]]:
    """Return the first file that a unified diff changes, and its hunks."""
    return next(iter(changes(diff).items()), ("", []))


def between(before: bytes, after: bytes, path: str = "file") -> bytes:
    """Return the unified diff of a file, as git would write it."""
    labels = _label(f"a/{path}"), _label(f"b/{path}")
    lines = difflib.diff_bytes(difflib.unified_diff, _lines(before), _lines(after), *labels)
    return b"".join(x if x.endswith(b"\n") else x + _NO_NEWLINE for x in lines)


def _label(path: str) -> bytes:
    """Spell a file's name as git does: quoted if it holds odd bytes, with a tab after a space."""
    name = path.encode("utf-8", "surrogateescape")
    escaped = re.sub(rb'[\x00-\x1f"\\]', lambda m: b"\\%03o" % m[0][0], name)
    if escaped != name:
        return b'"' + escaped + b'"'
    return name + b"\t" if b" " in name else name


def _flipped(hunk: Hunk) -> Hunk:
    return Hunk(hunk.line, hunk.new, hunk.old)


def _shared(old: list[bytes], new: list[bytes]) -> int:
    """Count the lines that both start with."""
    differing = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _trimmed(hunk: Hunk, head: int, tail: int) -> Hunk:
    """Keep at most so many unchanged lines at its start and at its end."""
    old, new = hunk.old, hunk.new
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    start, end = max(start - head, 0), max(end - tail, 0)
    return Hunk(hunk.line + start, old[start : len(old) - end], new[start : len(new) - end])


def _places(bare: list[bytes], hunk: Hunk) -> list[int]:
    old, size = _bare(hunk.old), len(hunk.old)
    starts = (n for n, line in enumerate(bare) if old and line == old[0])
    return [n for n in starts if bare[n : n + size] == old] if bare or old else [0]


def _fit(lines: list[bytes], hunk: Hunk) -> tuple[int, Hunk] | None:
    """Return where a hunk goes, and what is left to do there: nothing, if it is in already.

    Lines around the change may have been edited. It then has to fit in one place only.
    """
    bare, core = _bare(lines), _trimmed(hunk, 0, 0)
    tries = []
    for rank, (head, tail) in enumerate(_CONTEXTS):
        part = _trimmed(hunk, head, tail)
        for done, side, changed in ((False, part, core.old), (True, _flipped(part), core.new)):
            weak = rank > 1 and not changed  # nothing but neighbours, and on one side only
            tries.append(((weak, rank, -len(side.old)), done, side))
    for (_, rank, _), done, side in sorted(tries):
        places = _places(bare, side)
        if len(places) == 1 or (places and rank == 0):
            place = min(places, key=lambda n: abs(n - side.line))
            return place, Hunk(place, [], []) if done else side
    return None


def patched(data: bytes, hunks: list[Hunk]) -> bytes | None:
    """Apply each hunk where it fits nearest. Return None if one fits nowhere."""
    lines = _lines(data)
    for hunk in reversed(hunks):
        fit = _fit(lines, hunk)
        if fit is None:
            return None
        place, (_, old, new) = fit
        there = lines[place : place + len(old)]
        if there != old:  # git changed the line endings on checkout
            new = [re.sub(rb"\r*\n", _ending(there), line) for line in new]
        lines[place : place + len(old)] = new
    return b"".join(lines)


def _ending(lines: list[bytes]) -> bytes:
    return b"\r\n" if lines and lines[0].endswith(b"\r\n") else b"\n"


def before_patch(data: bytes, hunks: list[Hunk]) -> bytes | None:
    """Return what `data` was, if it holds all of the hunks."""
    return patched(data, list(map(_flipped, hunks))) if patched(data, hunks) == data else None


def _kept_lines(before: list[bytes], after: list[bytes]) -> dict[int, int]:
    """Map each line that an edit left alone to its new place. The two ends count as lines."""
    blocks = difflib.SequenceMatcher(None, _bare(before), _bare(after)).get_matching_blocks()
    moved = {a + n: b + n for a, b, size in blocks for n in range(size)}
    return {-1: -1, len(before): len(after), **moved}


def _span(moved: dict[int, int], start: int, stop: int) -> tuple[int, int] | None:
    """Return where those lines are now, if they are whole. A gap is, while its neighbours meet."""
    gap = int(start == stop)
    places = [moved.get(n, -9) for n in range(start - gap, stop + gap)]
    whole = places[0] >= -1 and places == list(range(places[0], places[0] + len(places)))
    return (places[0] + gap, places[-1] + 1 - gap) if whole else None


def taken_back(data: bytes, original: bytes, result: bytes) -> bytes | None:
    """Undo the change from `original` to `result` in `data`, and keep every other edit.

    Return None if a line that the change made has been edited.
    """
    if data in (original, result):
        return original
    lines, old, new = _lines(data), _lines(original), _lines(result)
    from_new, from_old = _kept_lines(new, lines), _kept_lines(old, lines)
    for kind, a, b, c, d in reversed(difflib.SequenceMatcher(None, old, new).get_opcodes()):
        if kind == "equal":
            continue
        span = _span(from_new, c, d)
        if span:
            same = _ending(lines) == _ending(new)
            back = [x if same else re.sub(rb"\r*\n", _ending(lines), x) for x in old[a:b]]
            lines[span[0] : span[1]] = back
        elif not _span(from_old, a, b) and (a < b or any(n in from_new for n in range(c, d))):
            return None
    return b"".join(lines)
