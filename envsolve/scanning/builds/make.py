"""Reading Makefiles and bare compiler commands for what they compile and what that gives."""

import fnmatch
import itertools
import posixpath
import re
from collections.abc import Sequence

from envsolve.model import lazy
from envsolve.model.project import Extension
from envsolve.model.project.builds import is_goal
from envsolve.model.project.needs import Command
from envsolve.probe.shim.flags import TOOLKIT
from envsolve.scanning.builds.found import Found, stem_of
from envsolve.scanning.builds.sources import Repo, SourceFile, folder_of
from envsolve.scanning.makefiles import Makefile, MakeRule

NAMES = ("GNUmakefile", "makefile", "Makefile")  # in the order in which make tries them

_COMPILER = lazy.compile(r"(?<![\w.=+-])(nvcc|g\+\+|gcc|c\+\+|cc|clang|NVCC|CXX|CC)(?!\w)")
_SUBMAKE = lazy.compile(
    r"cd +([\w./-]+) *(?:&&|;) *\S{0,2}(?i:make)\b|(?i:make)\W? .{0,80}?-C *([\w./-]+)"
)
_SHARED = lazy.compile(r"\.(so|dll|pyd)\b|(?i:suffix)")


def read_make(repo: Repo, source: SourceFile, commands: Sequence[Command]) -> Found | None:
    """Read a Makefile that `commands` run. None where their goals compile nothing."""
    folder, makefile = folder_of(source.path), Makefile(repo.tree, source.path)
    words = [word for command in commands for word in command.arguments]
    rules = makefile.reached([w for w in words if makefile.has(w) and is_goal(w)], computed=True)
    for match in _SUBMAKE.finditer(_recipes(rules)):
        if inner := makefile_in(repo, posixpath.normpath(f"{folder}/{match[1] or match[2]}")):
            rules += Makefile(repo.tree, inner).reached((), computed=True)
    recipes = _recipes(rules)
    if not _COMPILER.search(recipes):
        return None
    text = " ".join([*(f"{rule.targets} {rule.prerequisites}" for rule in rules), recipes])
    named = set(map(stem_of, re.findall(r"[\w./-]+", text)))
    everything = re.search(r"wildcard|find |\*\.c", text)
    code = [p for p in repo.sources_near(source.path) if everything or stem_of(p) in named]
    wanted = [*words, *(word for rule in rules for word in rule.prerequisites.split())]
    outputs = []
    for target in (word for rule in rules for word in rule.targets.split()):
        if "%" in target and _SHARED.search(target):  # it stands for the wanted files that match
            outputs += [w for w in fnmatch.filter(wanted, target.replace("%", "*")) if "%" not in w]
        else:
            outputs.append(target)
    outputs += re.findall(r"-o +((?:[^\s`$]|\$\([^)]*\)|\$\{\w+\}|`[^`]*`)+)", recipes)
    found = _found(source.path, code, outputs, text)
    if found.extension.needs_toolkit:
        homes = {n: v for n, v in makefile.variables.items() if TOOLKIT.match(v) and " " not in v}
        found.update(options=tuple(f"{n}={TOOLKIT.sub('{cuda}', v)}" for n, v in homes.items()))
    found.recipes = recipes
    found.paths |= {posixpath.normpath(f"{folder}/{p}") for p in re.findall(r"-I *(\S+)", recipes)}
    found.conda_packages = {"make"}
    return found


def _recipes(rules: list[MakeRule]) -> str:
    return "\n".join(line for rule in rules for _, line in rule.recipe)


def makefile_in(repo: Repo, folder: str, arguments: Sequence[str] = ()) -> str | None:
    named = [word for before, word in itertools.pairwise(arguments) if before == "-f"]
    paths = (posixpath.normpath(f"{folder}/{name}") for name in named or NAMES)
    return next((path for path in paths if path in repo), None)


def read_compiler_lines(repo: Repo, commands: Sequence[Command]) -> Found:
    """Return the nvcc and gcc commands of one shell script or page."""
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
    found.update(line=commands[0].evidence.line, lines=tuple(lines), spare=spare)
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
