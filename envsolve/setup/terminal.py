"""Fitting text to a terminal, which would otherwise break a long line inside a word."""

import os
import textwrap
from typing import TextIO

_LEAST_ROOM = 30  # columns that the last cell of a row needs, to wrap beneath itself


def width_of(stream: TextIO) -> int | None:
    """Return a terminal's width, or None for a file or a pipe."""
    try:
        columns = os.get_terminal_size(stream.fileno()).columns
    except (OSError, ValueError):
        return None
    asked = os.environ.get("COLUMNS", "")
    return (int(asked) if asked.isdecimal() else columns) or None


def fitted(text: str, stream: TextIO) -> str:
    """Wrap text for a terminal. Lines stay whole in a file or a pipe, to be searched."""
    width = width_of(stream)
    if width is None:
        return text
    return "\n".join(wrapped(line, width) for line in text.split("\n"))


def wrapped(line: str, width: int, indent: str | None = None) -> str:
    """Wrap a line at its spaces alone. A word that is too long stays whole."""
    if len(line) <= width:
        return line
    return textwrap.fill(
        line,
        width,
        subsequent_indent=" " * _hanging(line, width) if indent is None else indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _hanging(line: str, width: int) -> int:
    """Return the column at which a line goes on: a table's last, or just past its own indent."""
    margin = len(line) - len(line.lstrip())
    last_cell = line.rstrip().rfind("  ") + 2
    if margin + 2 < last_cell <= width - _LEAST_ROOM:
        return last_cell
    return margin + 2
