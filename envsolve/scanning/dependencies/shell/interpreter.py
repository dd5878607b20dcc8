"""The control flow of a user who types the commands of one file in order.

A branch that would not be taken still tells what the authors offer: it is followed too, in a
subshell, and what it installs is optional.
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from itertools import pairwise

from msgspec.structs import replace

from envsolve.model import lazy
from envsolve.model.project import Command
from envsolve.model.project.builds import is_planned
from envsolve.scanning.dependencies import cues, secrecy
from envsolve.scanning.dependencies.findings import Findings, Place, Trust
from envsolve.scanning.dependencies.layout import folder_of
from envsolve.scanning.dependencies.shell import effects, programs, syntax
from envsolve.scanning.dependencies.shell.conditions import Truth, both, by_its_words, either, judge
from envsolve.scanning.dependencies.shell.folders import Folders, absolute, relative
from envsolve.scanning.dependencies.shell.invocation import (
    Invocation,
    extras_in,
    unwrapped,
    values_of,
)
from envsolve.scanning.dependencies.shell.state import State
from envsolve.scanning.dependencies.shell.syntax import Branches, Chain, Group, Loop, Node, Simple

MAX_STEPS = 20_000  # for one file with all that it calls
_MAX_DEPTH = 4  # of scripts and functions
_MAX_ROUNDS = 50
_MAX_READS = 3  # of one script: docs call a wrapper once for each experiment
_ASSIGNMENT = lazy.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.S)
_DECLARING = ("export", "set", "SET", "local", "declare", "readonly")
_OPTIONAL = {"optional": True, "called_optional": True, "other_way": False}
_SHELLS = ("bash", "sh", "zsh", "source", ".")
_SCRIPT = lazy.compile(r".*\.(sh|bash|slurm|sbatch|bat|cmd|ps1)", re.I)
_CARRIES_ON = lazy.compile(r"(?i)^echo (?!.*\b(exit|return)\b).*\b(continuing|skipping|optional)\b")
_INSTALLS = lazy.compile(r"\b(pip3?|conda|mamba) (install|create|env)|setup\.py")


class _Break(Exception):
    pass


class _TooLong(Exception):
    pass


def _only_reads(stage: Node) -> bool:
    if not isinstance(stage, Simple) or stage.writes:
        return False
    program, *rest = stage.words
    is_log = program == "tee" and all(re.search(r"^-|\blog\b", word) for word in rest)
    is_filter = program in ("sed", "awk") and not any(word.startswith("-i") for word in rest)
    return is_log or is_filter or bool(effects.READERS.fullmatch(program))


def _is_answered(first: Simple, words: list[str]) -> bool:
    """Whether the first stage only answers the questions of an installer, as `yes` does."""
    installs = _INSTALLS.search(" ".join(words[:4])) and "xargs" not in words
    return bool(installs) and first.words[0] in ("yes", "echo")


class Shell:
    def __init__(self, found: Findings, start: str = ".", home: str = ".") -> None:
        """Start in the folder `start`. `home` is that of the file which holds the commands."""
        self._found = found
        self.state = State(found, Folders(found.layout, start, home))
        self._functions: dict[str, Group] = {}
        self._overrides: dict[str, object] = {}  # what the enclosing branches change in each place
        self._seen: set[Group] = set()
        self._steps = self._depth = 0

    def run(self, lines: list[tuple[str, Place]]) -> None:
        """Follow one block of commands."""
        self.state.folders.new_block()
        if any(_INSTALLS.search(text) for text, _ in lines):  # whatever language it is marked as
            lines = [(t, replace(p, block="plain") if p.block == "other" else p) for t, p in lines]
        with self._limited(lines[0][1]):
            self._node(syntax.parse(lines))

    def run_file(self, place: Place) -> None:
        """Follow a script that nothing is known to call."""
        with self._limited(place):
            self._script(place, None)

    @contextmanager
    def _limited(self, place: Place) -> Iterator[None]:
        warned = self._steps > MAX_STEPS
        try:
            with suppress(_Break):
                yield
        except (_TooLong, RecursionError):
            if not warned:
                self._found.warn(place, f"not read to its end: it takes over {MAX_STEPS:,} steps")

    @contextmanager
    def _scope(self, *, subshell: bool = False, **overrides: object) -> Iterator[None]:
        before = self.state, self._overrides
        self.state = self.state.fork() if subshell else self.state
        self._overrides = self._overrides | overrides
        try:
            yield
        finally:
            self.state, self._overrides = before

    def _node(self, node: Node) -> Truth:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise _TooLong
        truth = Truth.MAYBE
        match node:
            case Simple():
                truth = self._simple(node)
            case Chain():
                truth = self._chain(node)
            case Branches():
                self._branches(node)
            case Loop():
                with suppress(_Break):
                    for _ in self._rounds(node.head):
                        self._node(node.body)
            case Group(function=""):
                with self._scope(subshell=node.subshell):
                    for inner in node.nodes:
                        truth = self._node(inner)
            case Group():
                self._functions[node.function] = Group(node.nodes)
        return truth

    def _aside(self, node: Node, truth: Truth) -> None:
        """Follow what is not taken on Linux with the authors' own choices."""
        if truth == Truth.NEVER or node in self._seen:
            return
        if isinstance(node, Group):
            self._seen.add(node)
        spare: dict[str, object] = {**_OPTIONAL, "trust": Trust.ASIDE, "installing": False}
        overrides = {"platform": "windows"} if truth == Truth.WINDOWS else spare
        with self._scope(subshell=True, **overrides), suppress(_Break):
            self._node(node)

    def _chain(self, chain: Chain) -> Truth:
        """Follow its commands. They are optional if it says that it carries on when they fail."""
        operator, last = chain.links[-1]
        carries_on = operator == "||" and _CARRIES_ON.search(" ".join(syntax.words_of(last[0])))
        with self._scope(subshell=False, **(_OPTIONAL if carries_on else {})):
            return self._links(chain)

    def _links(self, chain: Chain) -> Truth:
        truth, before = Truth.YES, self._found.installs
        for operator, stages in chain.links:
            gate = truth
            if operator == "||":  # after a step, it is that step's fallback
                gate = Truth.NO if self._found.installs > before else truth.negated()
            if gate in (Truth.YES, Truth.MAYBE):
                result = self._pipeline(stages) if stages[1:] else self._node(stages[0])
                truth = (either if operator == "||" else both)([truth, result])
            else:
                self._aside(stages[0], gate)
        return truth

    def _pipeline(self, stages: list[Node]) -> Truth:
        """Follow the one command that is filtered or answered; list any other pipeline whole."""
        steps = [stage for stage in stages if isinstance(stage, Simple) and stage.words]
        acting = [stage for stage in stages if not (stage in steps and _only_reads(stage))]
        if acting == stages[:1] or not acting or not steps:
            self._node(stages[0])
        elif len(acting) == 1 and _is_answered(steps[0], syntax.words_of(acting[0])):
            self._node(acting[0])
        elif (place := self._place(steps[0])).platform != "other":
            text = " | ".join(step.text for step in steps)
            words = unwrapped(steps[0].words)[1] or steps[0].words
            call = Invocation(self.state, words, place, text)
            if call.program in ("curl", "wget"):
                call.leave("download")
                return Truth.MAYBE
            if _only_reads(steps[0]) or effects.is_command(call):
                call.leave("unknown")
            parts = self._listed_by(lambda: self._node(stages[0]))
            if call.listed:
                self._found.withdraw(*(part for part in parts if part.evidence == place.evidence))
        return Truth.MAYBE

    def _listed_by(self, follow: Callable[[], object]) -> list[Command]:
        """Follow some commands, and return those of them that are left to the user."""
        before = len(self._found.commands)
        follow()
        return [step for step in self._found.commands[before:] if step.kind == "other"]

    def _test(self, test: Node) -> Truth:
        truth = self._node(test)
        return by_its_words(syntax.words_of(test)) if truth == Truth.MAYBE else truth

    def _branches(self, node: Branches) -> None:
        """Follow the branch that is taken: where no test decides, the first that installs."""
        truths = [self._test(test) if test else None for test, _ in node.arms]
        undecided = Truth.MAYBE in truths and Truth.YES not in truths
        taken = False
        for truth, (_, body) in zip(truths, node.arms, strict=True):
            truth = truth or (Truth.MAYBE if undecided else Truth.YES)
            if truth == Truth.YES and not taken:
                taken = True
                self._node(body)
            elif truth == Truth.MAYBE and undecided and not taken:
                before, state = self._found.installs, self.state
                self.state = state.fork()
                with suppress(_Break):
                    self._node(body)
                if taken := self._found.installs > before:
                    vars(state).update(vars(self.state))
                self.state = state
            else:
                self._aside(body, truth)

    def _rounds(self, head: Simple) -> Iterator[None]:
        keyword, *rest = head.words
        if keyword == "for" and rest:
            words = [w for word in rest[2:] for w in self.state.expand(word)]
            for value in [m for w in words for m in self._matches(w)][:_MAX_ROUNDS] or ["$_"]:
                self.state.assign(rest[0], value, None)
                yield
            return
        if rest[:1] == ["getopts"] and rest[2:]:
            yield from self._options(self.state.text(rest[1]), rest[2])
            return
        for _ in range(_MAX_ROUNDS):  # these loops read a script's arguments, until none is left
            arguments = self.state.arguments
            if keyword == "while" and judge(self.state, rest) == Truth.NO:
                return
            yield
            if self.state.arguments == arguments:
                return

    def _options(self, letters: str, variable: str) -> Iterator[None]:
        given = (self.state.arguments or [])[:_MAX_ROUNDS]
        for word, following in pairwise([*given, ""]):
            if len(word) == 2 and word[0] == "-" and word[1] in letters:
                self.state.assign(variable, word[1], None)
                self.state.assign("OPTARG", following, None)
                yield

    def _matches(self, word: str) -> list[str]:
        """The repo's files and folders that a pattern stands for."""
        pattern = relative(self.state.folders.exact(word))
        if not pattern or not 0 < pattern.count("*") < 4:
            return [word]
        folders, files = self._found.layout.folders, self._found.tree.files
        paths = sorted(folders if word.endswith("/") else {*folders, *files})
        self._steps += len(paths) // 100
        level = (p for p in paths if p.count("/") == pattern.count("/") and p != ".")
        found = [absolute(path) for path in level if fnmatchcase(path, pattern)]
        if not word.startswith("/"):
            found = [posixpath.relpath(path, self.state.folders.cwd) for path in found]
        return found or [word]

    def _place(self, node: Simple) -> Place:
        return replace(node.place, **self._overrides)

    def _simple(self, node: Simple) -> Truth:
        place, written = self._place(node), list(node.words)
        if place.platform == "other":
            return Truth.MAYBE
        call = Invocation(self.state, written, place, node.text)
        truth = judge(self.state, written)
        if written and not truth:
            self._command(call)
        is_carried = call.settled and "PYTHONPATH" in node.text  # as if it were exported here
        if node.writes and place.block != "other" and not is_carried:
            is_known = not written or effects.READERS.fullmatch(call.program)
            if is_known or call.settled or truth or effects.is_command(call):
                call.leave("unknown")
        return truth or Truth.MAYBE

    def _command(self, call: Invocation) -> None:
        """Follow one command. What no step carries out is listed, unless it changes nothing."""
        written, place = list(call.words), call.place
        keyword = written.pop(0) if written[0] in _DECLARING and written[1:2] != ["--"] else ""
        count = next((i for i, w in enumerate(written) if not _ASSIGNMENT.fullmatch(w)), None)
        if keyword or count is None:
            exported = keyword.lower() in ("export", "set") or written[:1] == ["-x"]
            exported &= written[:1] != ["-f"]  # a function
            self._assign(written, place, exported=exported)
            effects.settle_assignment(call, written, exported=exported)
            return
        words: list[str] = []
        for word in written[count:]:
            is_empty_value = word in ("''", '""') and "".join(words[-1:]).startswith("--")
            words += [""] if is_empty_value else self.state.expand(word)
        whole = words
        inline, words = unwrapped(whole, self.state.found.console_scripts)
        if whole[:2] == ["uv", "run"]:
            own = whole[: len(whole) - len(words) + 1]
            call.by_uv, call.extras, call.brings = True, extras_in(own), values_of(own, "--with")
        call.words = words or call.words
        if not words or self._builtin(call):
            return
        with self._scope(subshell=bool(count or inline)):
            call.state = self.state
            self._assign([*written[:count], *inline], place, exported=True, inline=True)
            self._program(call)
            if call.settled:
                effects.settle_inline(call, [*written[:count], *inline])
            elif (
                place.installing and effects.is_command(call) and not effects.changes_nothing(call)
            ):
                call.leave("unknown")

    def _assign(
        self, written: Iterable[str], place: Place, *, exported: bool, inline: bool = False
    ) -> None:
        state = self.state
        for word in written:
            name, value = word, state.variables.get(word)
            if match := _ASSIGNMENT.fullmatch(word):
                name, listed = match[1], re.fullmatch(r"\((.*)\)", match[3], re.S)
                value = " ".join(state.text(listed[1]).split()) if listed else state.text(match[3])
                if match[3].startswith("(") and not listed:  # a list whose end was not found
                    value = "$_"
                elif match[2]:
                    value = state.variables.get(name, "") + (f" {value}" if listed else value)
            if value is None:
                continue
            if self._is_users_own(name, value, place):
                value = "$_"  # so that it reaches no later command's arguments
            state.assign(name, value, place if exported or name == "PYTHONPATH" else None)
            if name == "PYTHONPATH" and not inline and place.lasting:
                self._found.python_path += state.python_path(value)

    def _is_users_own(self, name: str, value: str, place: Place) -> bool:
        """Whether a variable may hold a secret that git does not."""
        is_setting = place.sourced and not name.endswith("PATH")
        if not (is_setting or secrecy.is_secret_name(name)) or secrecy.is_switch(value):
            return False
        return not (self._found.layout.find(".", value) or self._found.is_public(place))

    def _builtin(self, call: Invocation) -> bool:
        state, words, place = self.state, call.words, call.place
        match words:
            case ["cd" | "pushd", *rest]:
                paths = [word for word in rest if word == "-" or not re.match("-|/d$", word)]
                state.folders.change(paths[0] if paths else "~", push=words[0] == "pushd")
            case ["popd", *_]:
                state.folders.pop()
            case ["break", *_]:
                raise _Break
            case ["shift", *count] if state.arguments:
                state.arguments = state.arguments[2 if count == ["2"] else 1 :]
            case ["eval", "set", "--", *_] if state.arguments is not None:
                state.arguments = [*state.arguments, "--"]  # as getopt leaves them
            case ["unset", *names]:
                users = [name for name in names if name not in state.exported]
                state.exported = {n: p for n, p in state.exported.items() if n not in names}
                if place.lasting and not all(is_planned(name, "") for name in users):
                    call.leave("unknown")
            case ["echo", line] if line.startswith("export PYTHONPATH="):  # into ~/.bashrc
                self._assign([line.removeprefix("export ")], place, exported=True)
                call.settled = bool(state.python_path(line.partition("=")[2]))
            case [name, *arguments] if name in self._functions and self._depth < _MAX_DEPTH:
                with self._called(arguments):
                    self._node(self._functions[name])
            case _:
                return False
        return True

    @contextmanager
    def _called(self, arguments: list[str] | None) -> Iterator[None]:
        state = self.state
        before = state.arguments, state.script, state.folders.home, self._depth
        state.arguments, self._depth = arguments, self._depth + 1
        try:
            yield
        finally:
            state.arguments, state.script, state.folders.home, self._depth = before

    def _program(self, call: Invocation) -> None:
        first, *rest = call.words
        if first == "eval" and rest and "$" not in rest[0].partition(" ")[0]:
            first, rest = "sh", ["-c", " ".join(rest)]  # a command that was built in variables
        if first in _SHELLS and rest[:1] == ["-c"]:
            call.settled = True
            given = [(call.place.line, " ".join(rest[1:2]))]
            parts = self._listed_by(lambda: self._lines(given, call.place, subshell=True))
            if unknown := [part for part in parts if "$_" in part.text]:
                self._found.withdraw(*unknown)
                call.leave("download" if re.search(r"\b(curl|wget) ", call.text) else "unknown")
        elif first in _SHELLS or _SCRIPT.fullmatch(first):
            at = (
                next((i for i, w in enumerate(rest) if w[:1] != "-"), 0) if first in _SHELLS else -1
            )
            self._call_script(call, call.words[at + 1 :], sourced=first in ("source", "."))
        elif call.program in ("make", "gmake"):
            recipe = programs.make_recipe(call)
            if recipe and self._depth < _MAX_DEPTH:
                for number, line in recipe.lines:
                    with self._scope(subshell=True), self._called([]):
                        self.state.folders.cwd = absolute(recipe.folder)
                        place = replace(call.place, file=recipe.file, lasting=False)
                        self._lines([(number, line)], place)
        elif self._depth < _MAX_DEPTH and (lines := programs.installer_lines(call)):
            path, commands = lines
            call.leave("script")  # only the commands that it gives to a shell are followed
            with self._called([]):
                self._lines(commands, replace(call.place, file=path, lasting=False), subshell=True)
        else:
            programs.record(call)

    def _call_script(self, call: Invocation, words: list[str], *, sourced: bool) -> None:
        scripts = call.find_scripts(words[0]) if words else []
        if cues.platform_of_file("".join(words[:1])) == "other":
            call.settled = True
        elif words and cues.downloads(posixpath.basename(words[0])):
            call.leave("download")
        elif scripts and self._depth < _MAX_DEPTH:
            # What a script exports stays with the user only if it is sourced.
            place = replace(call.place, lasting=call.place.lasting and sourced, sourced=sourced)
            call.settled = True
            for script in scripts:
                with self._scope(subshell=not sourced):
                    self.state.folders.cwd = absolute(script.folder)
                    self._script(replace(place, file=script.path), words[1:])
            # A launcher is given the script that it is to start.
            given = (at for at, word in enumerate(words) if at and _SCRIPT.fullmatch(word))
            if not call.place.installing and (at := next(given, 0)):
                with self._called([]):
                    self._call_script(call, words[at:], sourced=False)
        elif not scripts and re.search("[ /]", call.text) and not effects.changes_nothing(call):
            written = "".join(words[:1])
            if _SCRIPT.fullmatch(written):
                call.leave("outside" if self.state.folders.clone_at(written) else "missing")

    def _script(self, place: Place, arguments: list[str] | None) -> None:
        reads = self._found.script_reads
        reads[place.file, place.optional] += 1
        if reads[place.file, place.optional] > _MAX_READS:
            return
        if place.file.lower().endswith((".bat", ".cmd", ".ps1")):
            place = replace(place, platform="windows")
        lines = syntax.script_lines(self._found.tree.text(place.file))
        with self._called(arguments):
            self.state.script, self.state.folders.home = absolute(place.file), folder_of(place.file)
            self._lines(lines, place)

    def _lines(
        self, lines: Iterable[tuple[int, str]], place: Place, *, subshell: bool = False
    ) -> None:
        placed, optional = [], False
        for number, line in lines:
            if not line or line.startswith("#"):
                optional = bool(line) and "optional" in line.lower()
            else:
                here = replace(place, line=number, block="script")
                placed.append((line, replace(here, **_OPTIONAL) if optional else here))
        with self._scope(subshell=subshell), suppress(_Break):
            self._node(syntax.parse(placed))
