"""A call of `make`: a build of its own, or only a name for some shell commands."""

import posixpath
import re
from typing import NamedTuple

from envsolve.scanning.dependencies.findings import MAX_LINE_CHARS
from envsolve.scanning.dependencies.shell import installers, programs
from envsolve.scanning.dependencies.shell.folders import absolute
from envsolve.scanning.dependencies.shell.invocation import Invocation
from envsolve.scanning.dependencies.shell.state import portable

_ASSIGNMENT = re.compile(r"(?:export +)?(\w+) *(:{0,2}|[?+])= *(.*)")
_REFERENCE = re.compile(r"(?<!\$)\$[({](\w+|shell pwd)[)}]")
_COMPILES = re.compile(
    r"\b(nvcc|gcc|cc|clang|cmake)\b|[gc]\+\+|\$[({]?(NVCC|CXX|CC|[<^])|\.(o|so|cu)\b"
)
_DELETES = re.compile(r"(rm|find|echo|mv|cp) ")
_MAX_TARGETS = 200


class Recipe(NamedTuple):
    file: str
    folder: str
    lines: list[tuple[int, str]]


def read(call: Invocation) -> Recipe | None:
    """The commands that it stands for. One that compiles is recorded as a step instead."""
    found, folders = call.state.found, call.state.folders
    joined = re.sub(r"(^|\0)(-[Cf])\0", r"\1\2", "\0".join(call.words[1:])).split("\0")
    given = {word[:2]: word[2:] for word in joined if word.startswith(("-C", "-f"))}
    words = [w for w in joined if w and w[0] != "-" and not w.isdigit() and portable(w)]
    folder = given.get("-C", ".")
    if folders.exact(folder) in found.configured:
        programs.build_configured(call, folder)
        return None
    if words[:1] == ["sure"] or "clean" in words[-1:]:
        return None
    names = [given["-f"]] if "-f" in given else ["Makefile", "GNUmakefile"]
    file = next(filter(None, (call.find_file(posixpath.join(folder, n)) for n in names)), None)
    if file is None:
        clone = folders.clone_at(folder)
        if not (
            clone and found.is_package(clone[0].url) and installers.from_clone(call, folder, False)
        ):
            programs.leave_outside(call)
        return None
    path = posixpath.dirname(file.path) or "."
    overrides = dict(word.split("=", 1) for word in words if "=" in word)
    targets = [word for word in words if "=" not in word]
    lines, compiles = _reached(found.tree.text(file.path), targets, overrides, absolute(path))
    if compiles:
        named = ["-f", posixpath.basename(file.path)] if "-f" in given else []
        named += ["-j"] if any(word.startswith(("-j", "--jobs")) for word in joined) else []
        call.add(kind="make", path=path, folder=path, arguments=[*named, *words])
        return None
    return Recipe(file.path, path, lines)


def _reached(
    text: str, targets: list[str], overrides: dict[str, str], folder: str
) -> tuple[list[tuple[int, str]], bool]:
    """The lines that making `targets` runs, in order, and whether it compiles anything."""
    variables = {"MAKE": "make", "CURDIR": folder, "PWD": folder, "shell pwd": folder}

    def expand(line: str) -> str:
        known = variables | overrides
        return _REFERENCE.sub(lambda m: known.get(m[1], f"${m[1]}"), line)[:MAX_LINE_CHARS]

    rules: dict[str, tuple[list[str], list[tuple[int, str]]]] = {}
    recipe: list[tuple[int, str]] = []
    number = 1
    for row in re.split(r"(?<!\\)\n", text)[:5000]:
        line = row.replace("\\\n", " ")[:MAX_LINE_CHARS]
        if row.startswith("\t"):
            recipe.append((number, line.strip().lstrip("@-+")))
        elif assignment := _ASSIGNMENT.fullmatch(line.strip()):
            variables.setdefault(assignment[1], expand(assignment[3]))
        elif rule := re.match(r"([^#:]+)::?([^#;]*)", line):
            recipe = []
            for name in expand(rule[1]).split():
                rules.setdefault(name, (expand(rule[2]).split(), recipe))
        number += row.count("\n") + 1

    lines: list[tuple[int, str]] = []
    seen: set[str] = set()

    def visit(target: str) -> None:
        if target not in seen and len(seen) < _MAX_TARGETS:
            seen.add(target)
            prerequisites, commands = rules.get(target, ([], []))
            for prerequisite in prerequisites:
                visit(prerequisite)
            lines.extend((number, expand(line).replace("$$", "$")) for number, line in commands)

    for target in targets or [name for name in rules if not name.startswith(".")][:1]:
        visit(target)
    said = [*seen, *(line for _, line in lines if not _DELETES.match(line))]
    # With no line found, the rules are computed or included: it is a build.
    return lines, not lines or any(_COMPILES.search(text) or text[:1] == "$" for text in said)
