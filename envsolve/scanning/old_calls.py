"""Finding the calls and methods of removals.toml in a repo's Python files."""

import re
from collections.abc import Iterator

from envsolve.kb import Knowledge
from envsolve.kb.schema.sources import Removal
from envsolve.kb.tables import regex
from envsolve.model.project import Evidence, OldCall
from envsolve.scanning.imports import STRING_OR_COMMENT
from envsolve.scanning.tree import Tree

MAX_CALL_CHARS = 2000


def read_old_calls(tree: Tree) -> tuple[OldCall, ...]:
    """The first use of each entry in each file."""
    removals = [
        (removal, removal.words or tuple(removal.keywords or removal.spellings))
        for removal in Knowledge().removals
        if removal.call_pattern
    ]
    found: list[OldCall] = []
    for path in tree.python_files:
        text = tree.text(path)
        named = (removal for removal, words in removals if any(word in text for word in words))
        if likely := [removal for removal in named if regex(removal.call_pattern).search(text)]:
            found += _in_file(path, text, likely)
    return tuple(found)


def _in_file(path: str, text: str, removals: list[Removal]) -> Iterator[OldCall]:
    code = STRING_OR_COMMENT.sub(_unless_comment, text)
    for removal in removals:
        matches = regex(removal.call_pattern).finditer(code)
        uses = (match for match in matches if _is_old(removal, _arguments(code, match.end())))
        if regex(removal.given).search(code) and (use := next(uses, None)):
            named = filter(None, map(removal.spellings.get, re.findall(r"\w+", use[0])))
            evidence = Evidence(path, code.count("\n", 0, use.start()) + 1)
            yield OldCall(removal.key, next(named, next(iter(removal.names))), evidence)


def _unless_comment(match: re.Match[str]) -> str:
    """Return a string as it is, and only the line breaks of a comment or a docstring."""
    if not match[0].startswith(("#", '"""', "'''")):
        return match[0]
    before = match.string[match.string.rfind("\n", 0, match.start()) + 1 : match.start()]
    is_value = match[0][0] != "#" and before.strip(" \trRuU")
    return match[0] if is_value else "\n" * match[0].count("\n")


def _is_old(removal: Removal, arguments: str) -> bool:
    if removal.keywords:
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
