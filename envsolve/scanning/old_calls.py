"""Finding the calls and methods of removals.toml in a repo's Python files."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from envsolve.kb import Knowledge
from envsolve.kb.schema.sources import Behaviour, Removal
from envsolve.kb.tables import regex
from envsolve.model.project import Evidence, OldCall
from envsolve.scanning.imports import STRING_OR_COMMENT
from envsolve.scanning.tree import Tree

MAX_CALL_CHARS = 2000


def read_old_calls(tree: Tree) -> tuple[OldCall, ...]:
    """The first use of each entry in each file."""
    by_file = defaultdict(list)
    for removal in Knowledge().removals:
        if removal.call_pattern:
            words = removal.words or tuple(removal.keywords or removal.spellings)
            for path in tree.python_words.may_hold(words):
                by_file[path].append((removal, words))
    found: list[OldCall] = []
    for path, removals in sorted(by_file.items()):
        text = tree.text(path)
        named = (removal for removal, words in removals if any(word in text for word in words))
        if likely := [removal for removal in named if regex(removal.call_pattern).search(text)]:
            found += _in_file(path, text, likely)
    return tuple(found)


def _in_file(path: str, text: str, removals: list[Removal]) -> Iterator[OldCall]:
    code = without_comments(text)
    for removal in removals:
        for use, line in islice(uses_of(removal, code), 1):
            named = filter(None, map(removal.spellings.get, re.findall(r"\w+", use)))
            yield OldCall(removal.key, next(named, next(iter(removal.names))), Evidence(path, line))


def uses_of(change: Removal | Behaviour, code: str) -> Iterator[tuple[str, int]]:
    """Yield the text and the line of each old use, in code without comments."""
    line, counted = 1, 0
    for use in (
        regex(change.call_pattern).finditer(code) if regex(change.given).search(code) else ()
    ):
        if _is_old(change, _arguments(code, use.end())):
            line, counted = line + code.count("\n", counted, use.start()), use.start()
            yield use[0], line


def without_comments(text: str) -> str:
    return STRING_OR_COMMENT.sub(_unless_comment, text)


def _unless_comment(match: re.Match[str]) -> str:
    """Return a string as it is, and only the line breaks of a comment or a docstring."""
    if not match[0].startswith(("#", '"""', "'''")):
        return match[0]
    before = match.string[match.string.rfind("\n", 0, match.start()) + 1 : match.start()]
    is_value = match[0][0] != "#" and before.strip(" \trRuU")
    return match[0] if is_value else "\n" * match[0].count("\n")


def _is_old(removal: Removal | Behaviour, arguments: str) -> bool:
    if isinstance(removal, Removal) and removal.keywords:
        return any(re.search(rf"\b{keyword}\s*=", arguments) for keyword in removal.keywords)
    return not (removal.unless and regex(removal.unless).search(arguments))


def _arguments(code: str, start: int) -> str:
    """The text from `start` to the bracket that closes the call, less what inner brackets hold."""
    depth, kept = 0, []
    for piece in re.findall(r"[()\[\]{}]|[^()\[\]{}]+", code[start : start + MAX_CALL_CHARS]):
        depth += (piece in "([{") - (piece in ")]}")
        if depth < 0:
            break
        if depth == 0:
            kept.append(piece)
    return "".join(kept)
