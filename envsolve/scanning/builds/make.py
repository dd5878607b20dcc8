"""Reading Makefiles and bare compiler commands for what they compile and what that gives."""

import fnmatch
import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from envsolve.project import Extension
from envsolve.project.builds import is_goal
from envsolve.project.needs import Command
from envsolve.scanning.builds.found import Found, nearby_sources, stem_of
from envsolve.scanning.builds.sources import Repo, Source, folder_of
from envsolve.steps.wrappers import TOOLKIT

NAMES = ("GNUmakefile", "makefile", "Makefile")  # in the order in which make tries them
MAX_DEPTH = 8
MAX_LINE = 20_000

_ASSIGNMENT = re.compile(r"(?:export +|override +)?([\w.-]+)\s*([:?+]?):?=\s*(.*)")
_RULE = re.compile(r"([^\s:=][^:=]*)::?([^=;]*)(?:;(.*))?")
_VARIABLE = re.compile(r"\$[({]([\w.-]+)(?::[^(){}]*)?[)}]")
_COMPILER = re.compile(r"(?<![\w.=+-])(nvcc|g\+\+|gcc|c\+\+|cc|clang|NVCC|CXX|CC)(?!\w)")
_SUBMAKE = re.compile(
    r"cd +([\w./-]+) *(?:&&|;) *\S{0,2}(?i:make)\b|(?i:make)\W? .{0,80}?-C *([\w./-]+)"
)
_SHARED = re.compile(r"\.(so|dll|pyd)\b|(?i:suffix)")


class _Makefile:
    """Both sides of a conditional count, and make's functions are left as they are written."""

    def __init__(self, repo: Repo, source: Source) -> None:
        self.variables: dict[str, str] = {}
        self.rules: list[tuple[str, str, list[str]]] = []
        self._read(repo, source, 0)

    def _read(self, repo: Repo, source: Source, depth: int) -> None:
        for line in source.text.replace("\\\n", " ").splitlines():
            text = line.partition("#")[0].strip()[:MAX_LINE]
            if line.startswith("\t") and self.rules:
                self.rules[-1][2].append(text)
            elif assigned := _ASSIGNMENT.fullmatch(text):
                name, operator, value = assigned.groups()
                before = self.variables.get(name, "")
                value = value.replace(f"$({name})", before)
                joined = f"{before} {value}" if operator == "+" else value
                self.variables[name] = (before if before and operator == "?" else joined)[:MAX_LINE]
            elif included := re.fullmatch(r"-?include +(\S+)", text):
                path = posixpath.normpath(f"{folder_of(source.path)}/{self.expand(included[1])}")
                if path in repo and not depth:
                    self._read(repo, repo[path], depth + 1)
            elif rule := _RULE.fullmatch(text) or _RULE.fullmatch(self.expand(text)):
                self.rules.append((rule[1], rule[2], [rule[3] or ""]))

    def expand(self, text: str) -> str:
        for _ in range(MAX_DEPTH):
            pieces = _VARIABLE.split(text)[:200]
            pieces[1::2] = [self.variables.get(name, f"${{{name}}}") for name in pieces[1::2]]
            text = "".join(pieces)[:MAX_LINE]
        return text

    def reached(self, goals: Sequence[str]) -> Iterator[tuple[str, str, str]]:
        """The targets, prerequisites and recipe of each rule that may run for the goals."""
        rules = [(self.expand(t), self.expand(p), recipe) for t, p, recipe in self.rules]
        by_target: dict[str, list[int]] = {}
        for number, (targets, _, _) in enumerate(rules):
            for target in ["%"] if re.search(r"%|\$|^\.\w+\.o$", targets) else targets.split():
                by_target.setdefault(target, []).append(number)
        first = next((target for target in by_target if target[0] not in ".%"), "")
        pending = [*(goals or [self.variables.get(".DEFAULT_GOAL", first)]), "%"]
        for target in pending:
            for targets, needed, recipe in (rules[n] for n in by_target.pop(target, ())):
                pending += needed.split()
                yield targets, needed, "\n".join(map(self.expand, recipe))


def read_make(repo: Repo, source: Source, commands: Sequence[Command]) -> Found | None:
    """None where the goals compile nothing. `commands` are those that run this Makefile."""
    folder, makefile = folder_of(source.path), _Makefile(repo, source)
    known = {word for targets, _, _ in makefile.rules for word in makefile.expand(targets).split()}
    words = [word for command in commands for word in command.arguments]
    rules = list(makefile.reached([w for w in words if w in known and is_goal(w)]))
    for match in _SUBMAKE.finditer("\n".join(recipe for _, _, recipe in rules)):
        inner = makefile_in(repo, posixpath.normpath(f"{folder}/{match[1] or match[2]}"))
        rules += _Makefile(repo, repo[inner]).reached(()) if inner else ()
    recipes = "\n".join(recipe for _, _, recipe in rules)
    if not _COMPILER.search(recipes):
        return None
    text = "\n".join(" ".join(rule) for rule in rules)
    named = set(map(stem_of, re.findall(r"[\w./-]+", text)))
    everything = re.search(r"wildcard|find |\*\.c", text)
    code = [p for p in nearby_sources(repo, source.path) if everything or stem_of(p) in named]
    outputs = [word for targets, _, _ in rules for word in targets.split()]
    outputs += re.findall(r"-o +((?:[^\s`$]|\$\([^)]*\)|\$\{\w+\}|`[^`]*`)+)", recipes)
    found = _found(source.path, code, outputs, text)
    found.extension = replace(
        found.extension,
        options=tuple(
            f"{name}={TOOLKIT.sub('{cuda}', value)}"
            for name, value in makefile.variables.items()
            if TOOLKIT.match(value) and " " not in value and found.extension.needs_toolkit
        ),
    )
    found.recipes = recipes
    found.paths |= {posixpath.normpath(f"{folder}/{p}") for p in re.findall(r"-I *(\S+)", recipes)}
    found.conda_packages = {"make"}
    return found


def makefile_in(repo: Repo, folder: str, arguments: Sequence[str] = ()) -> str | None:
    named = [word for before, word in itertools.pairwise(arguments) if before == "-f"]
    paths = (posixpath.normpath(f"{folder}/{name}") for name in named or NAMES)
    return next((path for path in paths if path in repo), None)


def read_compiler_lines(repo: Repo, commands: Sequence[Command]) -> Found:
    """The nvcc and gcc commands of one shell script or page."""
    lines, code, outputs = [], [], []
    for command in commands:
        name, *given = command.arguments
        program = "nvcc" if "nvcc" in name else "g++" if "++" in name else "gcc"
        words = [found for word in given for found in _globbed(repo, command.folder, word)]
        lines.append((command.folder, (program, *(TOOLKIT.sub("{cuda}", w) for w in words))))
        paths = (posixpath.normpath(f"{command.folder}/{word}") for word in words)
        code += [path for path in paths if path in repo]
        outputs += [word for before, word in itertools.pairwise(words) if before == "-o"]
    text = " ".join(word for _, words in lines for word in words)
    found = _found(commands[0].path, code, outputs, text)
    spare = "it is built against TensorFlow" if "tensorflow" in text else ""
    found.extension = replace(
        found.extension, line=commands[0].evidence.line, lines=tuple(lines), spare=spare
    )
    return found


def _globbed(repo: Repo, folder: str, word: str) -> list[str]:
    paths = (posixpath.relpath(path, folder) for path in repo.under(folder) if "*" in word)
    level = (path for path in paths if path.count("/") == posixpath.normpath(word).count("/"))
    return fnmatch.filter(level, posixpath.normpath(word)) or [word]


def _found(file: str, code: list[str], outputs: list[str], text: str) -> Found:
    nvcc = bool(re.search(r"(?i)nvcc", text))
    extension = Extension(
        kind="make",
        file=file,
        modules=tuple(dict.fromkeys(filter(None, map(stem_of, filter(_SHARED.search, outputs))))),
        sources=tuple(code),
        cuda=nvcc and any(path.endswith(".cu") for path in code),
        needs_toolkit=nvcc or bool(re.search(r"-lcu(da|blas)|cuda[\d.-]*\}?/include", text)),
    )
    found = Found(extension, code=list(code), products=set(map(stem_of, outputs)))
    found.macros = set(re.findall(r"(?<!\S)-D *(\w+)", text))
    found.imports = {"pybind11": (file, 1)} if "-m pybind11" in text else {}
    return found
