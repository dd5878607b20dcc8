"""Parsing a script that was written for a newer Python than this one, or for Python 2."""

import ast
import re
import warnings
from collections.abc import Iterator

_MAX_PARSED_CHARS = 2_000_000  # over all attempts


def parse_any_dialect(text: str) -> ast.Module | None:
    """Parse `text`, respelling or leaving out each line that fails. The others keep their place."""
    lines = text.split("\n")
    result = parse(text)
    attempts = min(200, _MAX_PARSED_CHARS // (len(text) + 1))
    while isinstance(result, int) and 0 < result <= len(lines):
        failed = result
        for line in _spellings(lines[failed - 1][:1000]):
            attempts -= 1
            tried = [*lines[: failed - 1], line, *lines[failed:]]
            result = parse("\n".join(tried)) if attempts > 0 else 0
            if not isinstance(result, int) or result > failed:
                lines = tried
                break
        else:
            return None
    return None if isinstance(result, int) else result


def parse(text: str) -> ast.Module | int:
    """Return the syntax tree, or the number of the first line at fault."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return getattr(error, "lineno", 0) or 0


def python_2_line(text: str) -> int:
    """Return the line at which `text` fails to parse, if that shows it to be Python 2; else 0."""
    failed = parse(text)
    if not isinstance(failed, int):
        return 0
    line = "".join(text.split("\n")[failed - 1 : failed])
    return (
        failed if re.search(r"""\b(print|exec) +[\w"'>\[]|^\s*except [\w.]+, ?\w+:""", line) else 0
    )


def _spellings(line: str) -> Iterator[str]:
    yield _requoted(line, '"', "'")
    yield _requoted(line, "'", '"')
    yield re.sub(r"(?<=\w)\[[^()]*\](?=[(:])", lambda parameters: " " * len(parameters[0]), line)
    indent = line[: len(line) - len(line.lstrip())]
    yield from (indent + stand_in for stand_in in ("pass", "_,", "if _:", "except:"))


def _requoted(line: str, old: str, new: str) -> str:
    """Swap the quotes in an f-string's fields, which since Python 3.12 may be the string's own."""
    return re.sub(r"\{[^{}]*\}", lambda field: field[0].replace(old, new), line)
