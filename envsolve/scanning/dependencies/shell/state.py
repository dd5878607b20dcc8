"""A shell's variables and arguments, and the words that they expand to.

What cannot be told keeps a `$` in it, so that a word shows by itself whether it is known.
"""

import copy
import posixpath
import re

from envsolve.model import lazy
from envsolve.model.project.needs import Variables
from envsolve.scanning.dependencies import secrecy
from envsolve.scanning.dependencies.findings import MAX_LINE_CHARS, Findings, Place
from envsolve.scanning.dependencies.shell.folders import (
    PLACEHOLDER,
    REPO,
    Folders,
    absolute,
    relative,
)
from envsolve.scanning.dependencies.shell.syntax import MAX_NESTING, end_of

_PART = lazy.compile(r"""\\[][\s"'$`()<>]|\$[({]|["'`]|\$(?:[A-Za-z_]\w*|[\d@*#])""")
_PARAMETER = lazy.compile(r"(\w+|[@*#])(?:\[[@*0]\])?(?:(:?[-=?+]|%|:)(.*))?")
_BRACES = lazy.compile(r"([\w./-]*)\{([\w./-]+,[\w./,-]+)\}([\w./-]*)")
_TOOLKIT = dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"), "/usr/local/cuda")
_SPLIT = "\0"  # between the fields of an expanded word
_MAX_VARIABLES = 500


class State:
    def __init__(self, found: Findings, folders: Folders) -> None:
        self.found = found
        self.folders = folders
        self.variables = dict(_TOOLKIT)
        self.exported: dict[str, Place] = {}
        self.script = "$0"
        self.arguments: list[str] | None = None  # None where no caller is known

    def fork(self) -> "State":
        """Return a copy for a subshell, or for the variables that stand before one command."""
        other = copy.copy(self)
        other.folders = copy.copy(self.folders)  # its own working folder, on the same disk
        other.variables, other.exported = dict(self.variables), dict(self.exported)
        return other

    def assign(self, name: str, value: str, exported: Place | None) -> None:
        if name == "PYTHONPATH":  # it must hold after a `cd` too
            value = ":".join(map(absolute, self.python_path(value))) or "$_"
        if len(self.variables) < _MAX_VARIABLES:
            self.variables[name] = f"${name}" if value == "$_" else value[:MAX_LINE_CHARS]
            if exported:
                self.exported[name] = exported

    def expand(self, word: str) -> list[str]:
        """Return the fields that a word expands to."""
        if listed := _BRACES.fullmatch(word):
            return [listed[1] + item + listed[3] for item in listed[2].split(",") if item]
        return [field for field in self._expand(word, False, 0).split(_SPLIT) if field]

    def text(self, word: str, depth: int = 0) -> str:
        """Expand a word that is not split, as in an assignment."""
        return self._expand(word, False, depth).replace(_SPLIT, " ")

    def _expand(self, word: str, quoted: bool, depth: int) -> str:
        result, at = "", 0
        while (part := _PART.search(word, at)) and len(result) < MAX_LINE_CHARS:
            mark, end = part[0], part.end()
            result += word[at : part.start()]
            if mark[0] == "\\" or (quoted and mark == "'"):
                result, at = result + mark[-1], end
                continue
            if mark[-1] in "({\"'`" and (end := end_of(word, part.start())) < 0:
                return result + re.sub("[\"']", "", word[part.start() :])
            inner, at = word[part.end() : end - 1], end
            if mark == "'" or depth > MAX_NESTING:
                result += inner
            elif mark == '"':
                result += self._expand(inner, True, depth + 1)
            else:
                name = inner if mark == "${" else mark[1:]
                read = self._output if mark in ("$(", "`") else self._parameter
                value = read(inner if mark == "$(" or mark == "`" else name, depth + 1)
                result += value if quoted and "@" not in name else _SPLIT.join(value.split())
        return (result + word[at:])[:MAX_LINE_CHARS]

    def _parameter(self, written: str, depth: int) -> str:
        if not (match := _PARAMETER.fullmatch(written)):
            return "$_"
        name, operator, rest = match[1], match[2] or "", match[3]
        value = self._value(name)
        if operator[-1:] in ("-", "="):
            return self.text(rest, depth) if not value or value == f"${name}" else value
        if operator == ":" and name in "@*" and rest.isdecimal() and len(rest) < 3:
            return " ".join((self.arguments or [])[int(rest) - 1 :])
        if operator == "%" and rest in ("/", "/*"):
            return value.removesuffix("/") if rest == "/" else posixpath.dirname(value)
        return value if operator[-1:] in ("", "?") else "$_"

    def _value(self, name: str) -> str:
        if name in ("0", "BASH_SOURCE", "PWD"):
            return self.folders.cwd if name == "PWD" else self.script
        if self.arguments is not None and re.fullmatch(r"[1-9@*#]", name):
            if name == "#":
                return str(len(self.arguments))
            return " ".join(self.arguments if name in "@*" else self.arguments[int(name) - 1 :][:1])
        return self.variables.get(name, f"${name}")

    def _output(self, command: str, depth: int) -> str:
        """What the few commands print that scripts use to find their own folder, or Python."""
        command = command.strip()
        if moved := re.fullmatch(r"cd (.*?)(?: [\d&]?> ?/dev/null.{0,6})? ?(&&|;) ?pwd.*", command):
            return self.folders.exact(self.text(moved[1].strip().removeprefix("-- "), depth))
        match [word for word in self.text(command, depth).split() if not word.startswith("-")]:
            case ["pwd"]:
                return self.folders.cwd
            case ["dirname", path]:
                return posixpath.dirname(path) or "."
            case ["basename", path]:
                return posixpath.basename(path.rstrip("/"))
            case ["realpath" | "readlink", path]:
                return self.folders.exact(path)
            case ["which" | "command", program] if program.startswith(("python", "pip", "nvcc")):
                return program
            case ["ls", pattern] if "*" in pattern:
                return pattern
            case ["git", "rev-parse"]:
                return REPO
        return "$_"

    def environment(self, place: Place) -> Variables:
        """The exported variables that hold at `place` and mean the same on any machine."""
        kept = {}
        for name, where in self.exported.items():
            holds = place.optional or not where.optional
            same_platform = where.platform in ("", place.platform)
            if holds and same_platform and (value := self.storable(name, where)):
                kept[name] = value
        return tuple(kept.items())

    def storable(self, name: str, place: Place) -> str:
        """The value of a variable that was set at `place`; empty if a plan may not hold it."""
        value = self.variables.get(name, "")
        listed = [part for part in value.split(":") if REPO in part]
        value = ":".join(filter(None, map(portable, listed if name.endswith("PATH") else [value])))
        # git is only asked about a value that could be a secret.
        public = secrecy.is_switch(value) or self.found.is_public(place)
        return value if name != "PATH" and secrecy.may_store(name, value, public=public) else ""

    def python_path(self, value: str) -> list[str]:
        """The repo's folders in a value of PYTHONPATH."""
        folders, paths = self.folders, []
        for part in re.split("[:;]", value):
            if not part or "PYTHONPATH" in part:
                continue
            if cloned := folders.clone_at(part):
                clone, folder = cloned
                if clone.path and clone.step:
                    paths.append(f"{clone.path}/{folder}".rstrip("/"))
                continue
            last = posixpath.basename(part.rstrip("/"))
            if found := folders.find(part, self.found.layout.folders.__contains__):
                paths.append(found.path)
            elif PLACEHOLDER.search(last) or self.found.is_named(last) or part == folders.cwd:
                paths.append(".")
            elif (inside := relative(folders.exact(part))) and not PLACEHOLDER.search(part):
                paths.append(inside)  # one that a build makes
        return list(dict.fromkeys(paths))


def portable(word: str) -> str:
    """Write the repo's folder in `word` as `{repo}`; empty if it tells of another machine."""
    rest = word.replace(REPO, "{repo}")
    unknown = re.search(
        r"[$`<>]|://[^/]*@|\{work\}|(^|[\s=]|-[IL])(/|~|\w:\\)|(?i:path[/_]to|your[_-])", rest
    )
    return "" if unknown or not rest.isprintable() else rest
