"""One command with its words expanded, and how it becomes a step of the procedure."""

import difflib
import posixpath
import re
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from envsolve.model import lazy
from envsolve.model.project import Command
from envsolve.model.project.needs import CommandKind, Reason
from envsolve.model.requirements import name_of
from envsolve.scanning.dependencies import placeholders, secrecy
from envsolve.scanning.dependencies.findings import ALL_EXTRAS, Place, Trust
from envsolve.scanning.dependencies.layout import folder_of
from envsolve.scanning.dependencies.names import normal
from envsolve.scanning.dependencies.shell.folders import REPO, RepoPath, relative
from envsolve.scanning.dependencies.shell.state import State

# Programs that only start another one, whose own options are skipped.
_WRAPPER = lazy.compile(
    r"sudo|time|env|nohup|exec|call|then|do|else|[-*$]|xvfb-run|srun|sbatch|mpirun|mpiexec"
    r"|horovodrun|taskset|numactl"
)
_RUNNERS = ("uv", "poetry", "pixi", "pdm", "pipenv", "conda")  # as in `uv run`
_MODULE = ("-m", "--module")
_STARTED = lazy.compile(
    r"(.*/)?(python[\d.]*|pip3?|conda|make|bash|sh|torchrun|deepspeed|accelerate|mim|uvicorn)"
    r"|.*\.(py|sh|slurm)"
)
# The options of pip, uv, conda, mamba and `git clone` whose value must not be taken for a package.
_TAKES_VALUE = lazy.compile(
    r"-[rcefinptbCPjo]|--(requirements?|(build-)?constraints?|editable|find-links?|name|prefix"
    r"|(extra-|default-)?index(-url)?|channel(-priority|-alias)?|file|target|root(-prefix)?|src"
    r"|trusted-host|(no|only)-binary|(global|install|build)-option|python(-version|-platform)?"
    r"|config-settings?(-package)?|(default-)?timeout|(resume-)?retries|cache-dir|proxy|platform"
    r"|(upgrade|index|fork)-strategy|use-(feature|deprecated)|progress-bar|log(-level)?|abi"
    r"|implementation|(client-)?cert|(exists|root-user)-action|report|group|keyring-provider"
    r"|uploaded-prior-to|all-releases|only-final|torch-backend|extra|with|overrides?|excludes|resolution"
    r"|prerelease|link-mode|exclude-newer|allow-insecure-host|directory|project|config-file"
    r"|(upgrade|reinstall|refresh|no-build-isolation|exclude-newer)-package|solver|clone|subdir"
    r"|revision|repodata-fn|experimental|rc-file|ssl-verify|branch|depth|jobs|origin|filter)"
)
_ANY = lazy.compile(r"\$?\{[^{}]*\}|\[[^][]*\]|<[^<>]*>|\$\w+")
_MAX_COMMANDS = 3_000
_MAX_MATCHES = 4  # of a name with a placeholder
_MAX_WRAPPERS = 20
_MAX_TEXT_CHARS = 600


@dataclass
class Invocation:
    state: State
    words: list[str]
    place: Place
    text: str
    settled: bool = False  # a step carries it out, or it is listed
    listed: bool = False
    by_uv: bool = False  # whether `uv run` starts it
    console_script: str = ""
    extras: list[str] = field(default_factory=list)  # those that its runner is given
    brings: list[str] = field(default_factory=list)  # the packages that it is started with

    @property
    def program(self) -> str:
        """The name of its program, without folder or version: `pip` for `/usr/bin/pip3.8`."""
        name = posixpath.basename(self.words[0].replace("\\", "/"))[:40].lower()
        name = re.sub(r"^\$(python|pip)\w*$|^py$", lambda m: m[1] or "python", name)
        return re.sub(r"-?[\d.]*(\.exe)?$", "", name)

    def find_file(self, written: str) -> RepoPath | None:
        return self.state.folders.find(written, self.state.found.tree.__contains__)

    def find_build_file(self, written: str) -> RepoPath | None:
        """Like `find_file`, for one that may lie in a submodule which is yet to be fetched."""
        tree, layout = self.state.found.tree, self.state.found.layout
        return self.state.folders.find(written, lambda path: path in tree or layout.is_absent(path))

    def find_scripts(self, written: str) -> list[RepoPath]:
        """Like `find_file`, for a script that may be misplaced, or named as `train_{a,b}.sh`."""
        if file := self.find_file(written):
            return [file]
        *folders, name = _ANY.sub("*", written).split("/")
        folder = "".join(folders[-1:]).strip(".*")
        nameless = not (folder or name.rpartition(".")[0].strip("*"))
        builds = self.place.installing and not self.place.usage
        if nameless or builds or self.state.folders.clone_at(written):
            return []
        paths = self.state.found.layout.named(name)
        if "*" in name and folder:
            paths = [path for path in paths if f"/{folder}/" in f"/{path}"]
        here = f"{relative(self.state.folders.cwd)}/"
        paths = [path for path in paths if path.startswith(here)] or paths
        meant = paths[:_MAX_MATCHES] if "*" in name or not paths[1:] else []
        if (
            not (meant or folders) and self.state.found.layout.find(".", here) is None
        ):  # a folder was renamed
            near = difflib.get_close_matches(here + name, paths[:_MAX_COMMANDS], 1, 0.75)
            return [RepoPath(path, folder_of(path)) for path in near]
        return list(filter(None, (self.find_file(path.removeprefix(here)) for path in meant)))

    def add(
        self,
        kind: CommandKind,
        path: str,
        folder: str,
        arguments: Iterable[str],
        *,
        editable: bool = False,
        module: str = "",
        optional: bool | None = None,
        reason: Reason = "",
    ) -> Command:
        """Record it as a step. It is optional where its place is, unless `optional` says."""
        found, place = self.state.found, self.place
        text = secrecy.without_logins(self.text) if kind == "run" else self._shown()
        words = (word.replace(REPO, "{repo}") for word in arguments if word.isprintable())
        self.settled = True
        command = Command(
            kind=kind,
            path=path,
            folder=folder,
            arguments=tuple(map(secrecy.without_logins, words)),
            env=self.state.environment(place),
            editable=editable,
            module=module,
            program=self.console_script,
            brings=self._brought() if kind == "run" else (),
            optional=place.optional if optional is None else optional,
            called_optional=place.called_optional,
            other_way=place.other_way,
            platform="windows" if place.platform == "windows" else "",
            reason=reason,
            installing=place.installing,
            text="".join(filter(str.isprintable, text[:_MAX_TEXT_CHARS])),
            evidence=place.evidence,
        )
        if len(found.commands) < _MAX_COMMANDS:
            found.commands.append(command)
        if kind not in ("run", "other"):
            found.count_install(place)
        return command

    def _brought(self) -> tuple[str, ...]:
        """Its own extras and packages, and the extras of the install above it."""
        found, place = self.state.found, self.place
        above = [(name, at) for (_, name), at in found.extras if at.file == place.file]
        last = above[-1][1].line if above else 0
        between = found.tree.text(place.file).split("\n")[last : place.line] if above else []
        # A section on installing may list its extras as a choice, as do several installs in a row.
        runs = (c.evidence for c in found.commands if c.kind == "run")
        ran = max((at.line for at in runs if at.file == place.file and at.line < last), default=0)
        rows = {at.line for name, at in above if name and at.line > ran}
        is_choice = len({frozenset(n for n, at in above if at.line == row) for row in rows}) > 1
        near = all(map(str.strip, between)) or not (
            is_choice or (above and above[-1][1].installing)
        )
        adjacent = near and last <= place.line and not any(line[:2] == "##" for line in between)
        extras = [name for name, at in above if at.line == last and adjacent]
        packages = (name_of(line) for line in self.brings)
        return tuple(sorted({*extras, *map(normal, self.extras), *packages} - {""}))

    def _shown(self) -> str:
        found, place = self.state.found, self.place
        if found.is_public(place):
            return secrecy.shown(self.text, public=True)
        if place.sourced or (place.block == "script" and found.tree.is_untracked(place.file)):
            return secrecy.outline(self.text, lambda word: bool(found.layout.find(".", word)))
        return secrecy.shown(self.text, public=False)

    def leave(
        self, reason: Reason, path: str = "", arguments: Iterable[str] = ()
    ) -> Command | None:
        """Record a step that setup leaves to the user, if it is one of installing."""
        self.settled = True
        is_usage_text = self.words[:1] == ["usage:"] or "[-h]" in self.words
        if self.listed or is_usage_text or not self.place.installing:
            return None
        if self.place.trust == Trust.ASIDE and reason not in ("system", "download", "outside"):
            return None  # these are the instructions of another project in the repo
        # Where a Dockerfile is the only guide, what it gets and prepares is needed.
        in_dockerfile = self.place.trust == Trust.SPARE
        if in_dockerfile and reason not in ("system", "download", "script"):
            return None
        self.listed = True
        folder = relative(self.state.folders.cwd)
        folder = folder if folder and folder in self.state.found.layout.folders else "."
        optional = self.place.optional and not in_dockerfile
        return self.add("other", path, folder, arguments, reason=reason, optional=optional)


def unwrapped(words: list[str], own: Container[str] = ()) -> tuple[list[str], list[str]]:
    """The variables given to `env` and its like, and the command that they start.

    `own` holds the commands that installing the repo makes.
    """
    inline = []
    for _ in range(_MAX_WRAPPERS):
        if not words:
            break
        if words[0] == "uv" and words[2:] and re.fullmatch(r"-[qv]|--no-\S+|--frozen", words[1]):
            words = ["uv", *words[2:]]
        elif words[:3] == ["ray", "job", "submit"] and "--" in words:
            words = words[words.index("--") + 1 :]
        elif re.match(r"\w+=", words[0]):
            inline.append(f"{words[0].partition('=')[0]}='{words[0].partition('=')[2]}'")
            words = words[1:]
        elif _WRAPPER.fullmatch(words[0]) or (words[1:2] == ["run"] and words[0] in _RUNNERS):
            at = _started(words, own)
            if words[0] == "sudo" and not at:
                break
            inline += [word for word in words[1:at] if re.fullmatch(r"\w+=[\w.,/]+", word)]
            in_python = words[0] in _RUNNERS and (words[at] in _MODULE or words[at].endswith(".py"))
            words = ["python", *words[at or 1 :]] if in_python else words[at or 1 :]
        else:
            break
    return inline, words


def _started(words: list[str], own: Container[str]) -> int:
    """Where a wrapper's own options end; 0 if that is not known."""
    known = next((i for i, word in enumerate(words) if i and _STARTED.fullmatch(word)), 0)
    if known and not words[known].endswith((".py", ".sh")):
        return known  # an environment or a job is often named as the repo's command is
    for at, (before, word) in enumerate(pairwise(words[: known or None]), 1):
        is_value = re.fullmatch(r"-\w|--job-name", before) or _TAKES_VALUE.fullmatch(before)
        if (word in own and not is_value) or (words[0] == "uv" and word in _MODULE):
            return at
        if not (word == "run" or word.startswith("-") or before.startswith("-")):
            break  # another program, as in `uv run pytest -m slow`
    return known


def values_of(words: list[str], *options: str) -> list[str]:
    parts = [
        part for word in words for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    return [value for option, value in pairwise(parts) if option in options]


def extras_in(words: list[str]) -> list[str]:
    """Return the extras and groups that a command of uv, Poetry or PDM names."""
    options = ["--extra", "--extras", "-E", "--group", "-G"]
    if words[:1] != ["uv"]:
        options.append("--with")
    named = re.findall(r"[\w.-]+", " ".join(values_of(words, *options)))
    return [*named, ALL_EXTRAS] if "--all-extras" in words else named


def with_values_joined(words: list[str], options: Container[str]) -> list[str]:
    """Join each of `options` to its value: `-C lib` gives `-Clib`."""
    remaining = iter(words)
    return [word + next(remaining, "") if word in options else word for word in remaining]


class Words(NamedTuple):
    options: list[tuple[str, str]]  # each with its value, if it takes one
    arguments: list[str]
    in_sentence: bool  # prose follows them


def split(words: list[str]) -> Words:
    """A command's options and its other arguments, up to a remark or to prose."""
    options: list[tuple[str, str]] = []
    arguments: list[str] = []
    remaining = iter(placeholders.joined(words))
    for word in remaining:
        if word.startswith(("#", "(")) or word.isdigit() or not word.replace("…", "").isascii():
            break
        if placeholders.is_english(word):
            return Words(options, arguments, in_sentence=True)
        flag, assigns, value = word.partition("=")
        # Short options may be run together, and the last one's value with them: `-Ue.`
        if short := re.fullmatch(r"-[UIvqy]*([cefinr])=?(.*)", word):
            flag, assigns, value = f"-{short[1]}", short[2], short[2]
        if not word.startswith("-"):
            arguments.append(word)
        elif _TAKES_VALUE.fullmatch(flag):
            options.append((flag, value if assigns else next(remaining, "")))
        else:
            options.append((flag, ""))
    return Words(options, arguments, in_sentence=False)
