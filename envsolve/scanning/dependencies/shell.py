"""Install commands, followed through `cd`, `git clone` and scripts without running anything."""

import posixpath
import re

from msgspec.structs import replace

from envsolve.scanning.dependencies import conda, pip, requirement
from envsolve.scanning.dependencies.findings import MAX_LINE_CHARS, Findings, Place
from envsolve.scanning.dependencies.layout import folder_of
from envsolve.scanning.dependencies.names import letters, normal

_WORD = re.compile(r"""&&|[;|]|(?:"[^"]*"|'[^']*'|&(?!&)|[^\s;|&])+""")
_WORTH_READING = re.compile(r"install|create|update|setup\.py|\b(cd|pushd|popd|clone)\b|=|\.sh\b")
_PREFIX = re.compile(r"\$|>+|sudo|-[HE]|time|env|export|set|call|then|do|else|uv|poetry|run|[-*]")
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")
_PYTHON = re.compile(r"(.*/)?(python[\d.]*(\.exe)?|py)|\$\{?python\w*\}?")
_NOT_A_PACKAGE = re.compile(
    r"[${}…]|\.\.\.|^<|xxx|your[_-]|path[/_-]to|^package([_-]?name)?$", re.I
)
_END_OF_COMMAND = re.compile(r"#.*|\d?>.*|\(.*|and|or|to|then|if|with|for|in|is|from|will|the")
# The options of pip, uv, conda, mamba and `git clone` whose value must not be taken for a package.
_TAKES_VALUE = re.compile(
    r"-[rcefinptbCPjo]|--(requirements?|(build-)?constraints?|editable|find-links?|name|prefix"
    r"|(extra-|default-)?index(-url)?|channel(-priority|-alias)?|file|target|root(-prefix)?|src"
    r"|trusted-host|(no|only)-binary|(global|install|build)-option|python(-version|-platform)?"
    r"|config-settings?(-package)?|(default-)?timeout|(resume-)?retries|cache-dir|proxy|platform"
    r"|(upgrade|index|fork)-strategy|use-(feature|deprecated)|progress-bar|log(-level)?|abi"
    r"|implementation|(client-)?cert|(exists|root-user)-action|report|group|keyring-provider"
    r"|uploaded-prior-to|all-releases|only-final|torch-backend|extra|overrides?|excludes|resolution"
    r"|prerelease|link-mode|exclude-newer|allow-insecure-host|directory|project|config-file"
    r"|(upgrade|reinstall|refresh|no-build-isolation|exclude-newer)-package|solver|clone|subdir"
    r"|revision|repodata-fn|experimental|rc-file|ssl-verify|branch|depth|jobs|origin|filter)"
)
_CONDA_VERBS = {"install", "create", "update"}
_MAX_SCRIPT_DEPTH = 4


class Shell:
    """The state of a user who types the commands of one file in order."""

    def __init__(self, found: Findings, folder: str, depth: int = 0) -> None:
        self._found = found
        self._home = self._folder = folder
        self._depth = depth
        self._variables: dict[str, str] = {}
        self._clones: dict[str, str] = {}  # the URL of each other repo, by its folder's name
        self._away: str | None = None  # in a clone: its folder's name, then the path within it
        self._seen_own_clone = False
        self._own_clone = ""  # its folder, until the commands enter it

    def new_section(self) -> None:
        self._away = None

    def expand(self, text: str) -> str:
        return _VARIABLE.sub(lambda m: self._variables.get(m[1] or m[2], m[0]), text)

    def run(self, line: str, place: Place) -> None:
        if len(line) > MAX_LINE_CHARS or not _WORTH_READING.search(line):
            return
        line = re.sub(r"^\([\w-]+\) *\$? |^[!%(]|\)$", "", line.strip())
        line = re.sub(r"(?<=\w) ([<>=]=) (?=\d)", r"\1", self.expand(line)[:MAX_LINE_CHARS])
        words: list[str] = []
        for word in [*_WORD.findall(re.split(r"(?:^|\s)#", line)[0]), ";"]:
            if word in ("&&", ";", "|"):
                self._command(words, place)
                words = []
            else:
                words.append(
                    word[1:-1] if word[0] == word[-1] in "\"'" else re.sub("[\"']", "", word)
                )

    def _command(self, words: list[str], place: Place) -> None:
        while words and (_PREFIX.fullmatch(words[0]) or re.match(r"\w+=", words[0])):
            name, assigns, value = words.pop(0).partition("=")
            if assigns and re.fullmatch(r"[\w.+/:-]{1,100}", value):
                self._variables[name] = value
        if words and _PYTHON.fullmatch(words[0].lower()):
            words = words[2:] if words[1:2] == ["-m"] else words[1:]
        if not words:
            return
        program = re.sub(r"[\d.]*(\.exe)?$", "", posixpath.basename(words[0])[:40].lower())
        match [program, *words[1:]]:
            case ["cd" | "pushd", path, *_]:
                self._change_folder(path)
            case ["popd"]:
                self._folder, self._away = self._home, None
            case ["git", "clone", *rest]:
                self._clone(rest)
            case ["pip" | "mim", *rest] if "install" in rest[:3]:
                self._pip(rest[rest.index("install") + 1 :], place)
            case ["conda" | "mamba" | "micromamba", *rest] if _CONDA_VERBS & set(rest[:2]):
                self._conda(rest[1 if rest[0] in _CONDA_VERBS else 2 :], place)
            case ["setup.py", *rest] if {"install", "develop", "--inplace"} & set(rest):
                self._install(posixpath.dirname(words[0]) or ".", place, "install" not in rest)
            case ["bash" | "sh" | "source" | "", *rest] if rest:
                self._script(rest[-1] if rest[0].startswith("-") else rest[0], place)
            case _ if program.endswith(".sh"):
                self._script(words[0], place)

    def _clone(self, words: list[str]) -> None:
        options, arguments = _split(words)
        if not arguments:
            return
        url = arguments[0].rstrip("/")
        name = url.rpartition("/")[2].removesuffix(".git")
        folder = arguments[1] if len(arguments) > 1 else name
        if self._is_this_repo(name):
            self._seen_own_clone, self._own_clone = True, folder
        else:
            ref = next((f"@{value}" for flag, value in options if flag in ("-b", "--branch")), "")
            self._clones[posixpath.basename(folder.rstrip("/"))] = f"git+{url}{ref}"

    def _is_this_repo(self, name: str) -> bool:
        found = self._found
        names = [
            found.tree.root.name.rpartition("+")[2],
            *(n for n, f in found.own.items() if f == "."),
        ]
        return letters(name) in {letters(re.sub(r"-(main|master)$", "", n)) for n in names}

    def _in_clone(self, path: str) -> str | None:
        """`path` as the name of a clone and a path within it, if that is where it leads."""
        parts = posixpath.normpath(posixpath.join(self._away or "", path)).split("/")
        start = next((i for i, part in enumerate(parts) if part in self._clones), None)
        return None if start is None else "/".join(parts[start:])[:MAX_LINE_CHARS]

    def _change_folder(self, path: str) -> None:
        layout = self._found.layout
        away = self._in_clone(path)
        if away and self._must_be_this_repo(away.partition("/")[0]):
            self._own_clone = away.partition("/")[0]
            del self._clones[self._own_clone]
            self._seen_own_clone, away = True, None
        first, _, rest = path.removeprefix("./").partition("/")
        if self._own_clone and first == self._own_clone:  # not the package of the same name
            self._folder, self._own_clone, path = ".", "", rest or "."
        if away and not (layout.find(self._folder, path) in layout.submodules and not self._away):
            self._away = away
        elif self._away and not path.strip("./"):
            self._away = None
        else:
            folder = layout.guess(self._folder, path)
            # An unknown folder is the repo under another name, or a place to come back from.
            self._folder, self._away = folder or ".", None

    def _must_be_this_repo(self, clone: str) -> bool:
        """Instructions start by cloning their own repo, whatever its folder is called here."""
        names = self._found.names
        known = normal(clone) in names.from_git or names.knows(normal(clone))
        return len(self._clones) == 1 and not (known or self._seen_own_clone or self._depth)

    def _install(self, target: str, place: Place, editable: bool) -> None:
        found, layout = self._found, self._found.layout
        path = target.partition("[")[0]
        here = None if self._away else layout.find(self._folder, path)
        is_path = editable or path.startswith(".") or "/" in path
        if here and layout.is_project(here) and (is_path or here in layout.submodules):
            found.install_folder(here, place, editable=editable)
            found.select_extras(here, target, place)
        elif is_path and "://" not in target and (away := self._in_clone(path)):
            clone, _, folder = away.partition("/")
            fragment = f"#subdirectory={folder}" if folder else ""
            requirement.add(found, self._clones[clone] + fragment, place)
        else:
            requirement.add(found, target, place, self._folder, editable=editable)

    def _pip(self, words: list[str], place: Place) -> None:
        options, targets = _split(words)
        # A page of the repo's own wheels says nothing about building it.
        prebuilt = bool(targets) and all(normal(target) in self._found.own for target in targets)
        for flag, value in options:
            if flag in pip.INDEX_OPTIONS and not prebuilt:
                requirement.add_index(self._found, pip.INDEX_OPTIONS[flag], value, place)
            elif flag in ("-r", "--requirement", "--requirements"):
                self._mention(value, place)
            elif flag in ("-c", "--constraint", "--constraints") and (path := self._file(value)):
                pip.read_constraints(self._found, replace(place, file=path, found="declared"))
            elif flag == "--torch-backend":
                self._found.imply_cuda(value, place)
            elif flag in ("-e", "--editable"):
                self._install(value, place, True)
        for target in targets:
            # A path may start with a variable, and a version may end with one: torch==1.9+${CUDA}.
            if "/" in target or not _NOT_A_PACKAGE.search(target.partition("+")[0]):
                self._install(target.rstrip(","), place, False)

    def _conda(self, words: list[str], place: Place) -> None:
        options, packages = _split(words)
        for flag, value in options:
            if flag in ("-f", "--file"):
                self._mention(value, place)
            elif flag in ("-c", "--channel"):
                conda.add_channel(self._found, value, place)
        if "cpuonly" not in packages:
            for package in packages:
                if not _NOT_A_PACKAGE.search(package):
                    conda.add(self._found, package, place)

    def _file(self, written: str) -> str | None:
        path = None if self._away else self._found.layout.guess(self._folder, written)
        if path is None and not self._away and "/" not in written:
            path = self._found.layout.find(self._home, written)
        return path if path and path in self._found.tree else None

    def _mention(self, written: str, place: Place) -> None:
        if path := self._file(written):
            self._found.mentioned.append((path, place))

    def _script(self, written: str, place: Place) -> None:
        if self._depth < _MAX_SCRIPT_DEPTH and (path := self._file(written)):
            beside = self._found.layout.is_project(folder_of(path))
            folder = folder_of(path) if beside else self._folder
            read_script(self._found, replace(place, file=path), folder, self._depth + 1)


def _split(words: list[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """A command's options with their values, and its other arguments."""
    options, arguments = [], []
    remaining = iter(words)
    for word in filter(None, remaining):
        if _END_OF_COMMAND.fullmatch(word) or word.isdigit() or not word.isascii():
            break
        flag, assigns, value = word.partition("=")
        # Short options may be run together, and the last one's value with them: `-Ue.`
        if short := re.fullmatch(r"-[UIvqy]*([cefinr])=?(.*)", word):
            flag, assigns, value = f"-{short[1]}", short[2], short[2]
        if not word.startswith("-"):
            arguments.append(word)
        elif _TAKES_VALUE.fullmatch(flag):
            options.append((flag, value if assigns else next(remaining, "")))
    return options, arguments


def read_script(found: Findings, place: Place, folder: str, depth: int = 1) -> None:
    if found.first_visit(place):
        shell = Shell(found, folder, depth)
        for number, line in pip.logical_lines(found.tree.text(place.file), "\\^`"):
            shell.run(line, place.at(number))
