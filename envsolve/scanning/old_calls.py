"""Finding the calls and methods of removals.toml in a repo's Python files."""

import re
from collections.abc import Iterator

from envsolve.kb import Knowledge
from envsolve.kb.schema.removals import Removal
from envsolve.project import Evidence
from envsolve.project.compat import OldCall
from envsolve.scanning.tree import Tree

MAX_CALL_CHARS = 2000
_COMMENT = re.compile(
    r"""^[ \t]*[rRuU]?(?P<quotes>\"\"\"|''')(?s:.*?)(?:(?P=quotes)|\Z)
      | (?P<kept>(?P<long>\"\"\"|''')(?s:.*?)(?:(?P=long)|\Z)
          | "(?:\\.|[^"\\\n])*"? | '(?:\\.|[^'\\\n])*'?)
      | \#.*""",
    re.MULTILINE | re.VERBOSE,
)


def read_old_calls(tree: Tree) -> tuple[OldCall, ...]:
    """The first use of each entry in each file."""
    removals = [(r, re.compile(r.call_pattern)) for r in Knowledge().removals if r.call_pattern]
    paths = (path for path in tree.files if path.endswith(".py"))
    return tuple(call for path in paths for call in _in_file(path, tree.text(path), removals))


def _in_file(
    path: str, text: str, removals: list[tuple[Removal, re.Pattern[str]]]
) -> Iterator[OldCall]:
    likely = [(r, p) for r, p in removals if _has_keyword(r, text) and p.search(text)]
    code = _COMMENT.sub(lambda m: m["kept"] or "\n" * m[0].count("\n"), text) if likely else ""
    for removal, pattern in likely:
        uses = (m for m in pattern.finditer(code) if _is_old(removal, _arguments(code, m.end())))
        if re.search(removal.given, code) and (use := next(uses, None)):
            words = re.findall(r"\w+", use[0])
            named = (
                n for n in removal.names if n.removesuffix(".__init__").split(".")[-1] in words
            )
            evidence = Evidence(path, code.count("\n", 0, use.start()) + 1)
            yield OldCall(removal.key, next(named, next(iter(removal.names))), evidence)


def _has_keyword(removal: Removal, text: str) -> bool:
    return not removal.keywords or any(keyword in text for keyword in removal.keywords)


def _is_old(removal: Removal, arguments: str) -> bool:
    if removal.keywords:
        return any(re.search(rf"\b{keyword}\s*=", arguments) for keyword in removal.keywords)
    return not (removal.unless and re.search(removal.unless, arguments))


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
