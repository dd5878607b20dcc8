"""Applying the rules of hazards.toml to Python and Cython, where only an edit can help."""

import posixpath
import re
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from envsolve.kb.schema.sources import HazardRule, Rules
from envsolve.kb.tables import regex
from envsolve.model import lazy
from envsolve.model.project import Edit, Hazard
from envsolve.scanning.builds.native import blank
from envsolve.scanning.builds.sources import Repo, SourceFile

_NOT_CODE = lazy.compile(
    r"""\#(?![ ]*distutils:).* | (?P<long>\"\"\"|''')(?s:.*?)(?:(?P=long)|\Z)
      | "(?:\\.|[^"\\\n])*"? | '(?:\\.|[^'\\\n])*'?""",
    re.VERBOSE,
)


def script_hazards(repo: Repo, rules: Rules, built: Collection[str]) -> Iterator[Hazard]:
    """Yield the hazards of Python files, and of the Cython files among `built`."""
    cython = [path for path in repo.files if path.endswith(".pyx") and path in built]
    cython += [path for path in repo.files if cython and path.endswith((".pxd", ".pxi"))]
    for rule in rules.values():
        if rule.language != "native":
            python = rule.language == "python"
            for source in repo.python_with(*rule.words) if python else (repo[p] for p in cython):
                yield from _hazard(rule, source, repo)


def _hazard(rule: HazardRule, source: SourceFile, repo: Repo) -> Iterator[Hazard]:
    if not regex(rule.given).search(source.raw):
        return
    code = _NOT_CODE.sub(_emptied, source.raw)
    matches = [m for m in regex(rule.pattern).finditer(code) if not _names_a_file(m, source, repo)]
    if not matches:
        return
    if rule.replacement is None:
        edits = [Edit(source.start, source.start, rule.first_line + source.newline)]
    else:
        edits = [Edit(*match.span("at"), match.expand(rule.replacement)) for match in matches]
    yield source.hazard(rule, matches[0].start("at"), matches[0]["symbol"], edits)


def _names_a_file(match: re.Match[str], source: SourceFile, repo: Repo) -> bool:
    """Tell whether the group `path` leads to a file, from the source's folder or one above it."""
    path = match.groupdict().get("path")
    folders = PurePosixPath(source.path).parents if path else ()
    return any(posixpath.normpath(f"{folder}/{path}") in repo for folder in folders)


def _emptied(match: re.Match[str]) -> str:
    """Blank a comment or a string. A string keeps its first quote, and so stays one."""
    return match[0][0].replace("#", " ") + blank(match[0][1:])
