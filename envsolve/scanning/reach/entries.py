"""The paper's own scripts: those that the docs run, else the evident ones."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from msgspec.structs import replace

from envsolve.model import lazy
from envsolve.model.errors import InputError
from envsolve.model.project import Command, Needs, Start
from envsolve.probe import notebook
from envsolve.scanning.dependencies import cues, placeholders, secrecy
from envsolve.scanning.dependencies.layout import PROJECT_FILES, folder_of, inside, is_under
from envsolve.scanning.imports import top_of
from envsolve.scanning.reach.modules import Modules

_CODE = (".py", notebook.SUFFIX)
_MAIN = (
    "train|training|pretrain|finetune|main|test|testing|eval|evaluate|evaluation|demo|infer"
    "|inference|predict|run|launch|sample|generate|gen|render|example"
)
_EVIDENT = lazy.compile(rf"(?i)(?:.*[_-])?(?:{_MAIN})\d*(?:[_-].*)?\.py")
_PRINCIPAL = lazy.compile(rf"(?i)(?:{_MAIN})(?:_net)?\.py")
_PREPARES = lazy.compile(
    r"(?i)download|prepar|process|convert|install|setup|(?:^|[/_])data|build|util"
)
_PACKAGING = lazy.compile(r"(?:^|/)(?:setup|versioneer)\.py$")
_TOOL_FOLDER = lazy.compile(r"(?i)tools?|scripts?|bin|apps?|demos?|examples?|experiments?|exps?")
_RUNS = lazy.compile(r"__main__|(?m:^main\(|^(?!def |\s|#).*\bparse_(?:known_)?args\()")
_WORKS = lazy.compile(r"(?m)^(?:with|for|while) .*:$")  # at its top, with no guard
_ACTS = lazy.compile(r"(?m)^(?:(?:with|for|while|if|try)\b|[\w.]+\(|[a-z]\w* ?=.*\()")
_DEFINES = lazy.compile(r"(?m)^(?:def|class) ")
_SPAWNS = lazy.compile(r"\bos\.(?:system|popen|exec)|\bsubprocess\b")
_COMMAND = lazy.compile(
    r"(?m)^[^#\n]{0,300}?\b(?:python[\d.]*|torchrun|executable)\b"
    r"[^#\n]{0,200}?[ \"']([\w./-]+\.py)\b"
)
_NAMED = lazy.compile(r"\]\((?:\./)?([\w-]{1,80}\.py)\)|`(\w{1,80}\.py)`")
_TOLD_TO_RUN = lazy.compile(r"(?i)\b(?:run|use|using|execute|or) (?:\w+ )?`(\w{1,80}\.py)`")
_PLUGIN = lazy.compile(r"--(?:user[-_]dir|include[-_]package|plugins?(?:[-_]dir)?)[ =](\S+)")
_OFFERED = lazy.compile(r"(?i)\[(--?[a-z]|option|other|\.\.\.).*\]")
_SENTENCE = lazy.compile(r"(?:or|and|to|for|in|with|which) (?:\w\S* )+\S*\w\.")  # it only goes on
_UNKNOWN = lazy.compile(r"\$_(?![A-Za-z])|\$\(|`")  # the output of a command
_NO_LIBRARY = lazy.compile(r"(?i)tests?|testing|docs?|examples?|benchmarks?|tools|scripts|configs?")


def is_evident(path: str) -> bool:
    """Whether its name says that it trains, tests or shows the model."""
    return bool(_EVIDENT.fullmatch(path.rpartition("/")[2])) and not prepares(path)


def is_principal(path: str) -> bool:
    """Whether its name says that and nothing more: `train.py`, but not `train_searcher.py`."""
    return bool(_PRINCIPAL.fullmatch(path.rpartition("/")[2]))


def trains(path: str) -> bool:
    return is_evident(path) and "/train" in f"/{path}"


def prepares(path: str) -> bool:
    """Whether its name says that it gets data or the environment ready."""
    return bool(_PREPARES.search(path))


def documented(modules: Modules, needs: Needs) -> list[Start]:
    """Return the scripts that the docs run, and the evident ones that the README names."""
    starts: dict[str, Start] = {}
    runs = [c for c in needs.commands if c.kind == "run" and c.path in modules.tree]
    for command in (command for command in runs if not command.optional):
        starts.setdefault(command.path, _as_run(command))
    # The README may go on from preparing the data to training, under the same heading.
    for command in runs if starts else ():
        main = is_principal(command.path) and folder_of(command.path) in (".", "tools")
        main |= trains(command.path)
        if main and not command.called_optional and "/" not in command.evidence.file:
            starts.setdefault(command.path, _as_run(command))
    if starts:
        to_run = set(_TOLD_TO_RUN.findall(modules.tree.readme))
        for linked, quoted in dict.fromkeys(_NAMED.findall(modules.tree.readme)):
            path = linked or quoted
            told = quoted in to_run and is_evident(quoted)
            if path in modules.tree and (is_evident(linked) or is_principal(quoted) or told):
                starts.setdefault(path, Start(entry=path))
    return [s for path, s in starts.items() if not _is_unit_test(modules, path)]


def leading(needs: Needs) -> Command | None:
    """Return the README's first command that prepares nothing."""
    runs = (c for c in needs.commands if c.kind == "run" and not c.optional)
    return next((c for c in runs if "/" not in c.evidence.file and not prepares(c.path)), None)


def _is_unit_test(modules: Modules, path: str) -> bool:
    return any(top_of(item.module) in ("unittest", "pytest") for item in modules.tree.imports(path))


def as_documented(modules: Modules, needs: Needs, start: Start) -> Start:
    """Add the arguments and variables of the first command that runs it, a required one if any."""
    runs = (c for c in needs.commands if c.kind == "run" and c.path == start.entry)
    for command in sorted(runs, key=lambda command: command.optional):
        if command.folder == start.folder and (words := to_pass(command.arguments)) is not None:
            public = words and _is_public(modules, command)
            env = tuple(pair for pair in command.env if pair[0] != "PYTHONPATH")
            return replace(start, arguments=words if public else (), env=env)
    return start


def to_pass(written: Sequence[str]) -> tuple[str, ...] | None:
    """Drop what brackets offer, and options of unknown value. None if it is no example."""
    if not {"-h", "--help", "[-h]"}.isdisjoint(written) or _SENTENCE.fullmatch(" ".join(written)):
        return None
    words: list[str] = []
    for word in placeholders.joined(list(written)):
        if _OFFERED.fullmatch(word):
            continue
        if not _UNKNOWN.search(word):
            words.append(word)
        elif not re.match(r"[\w.-]+=", word):
            if not (words and re.fullmatch(r"--?[A-Za-z][\w.-]*", words[-1])):
                return None  # the later arguments would move up
            words.pop()
    return tuple(words)


def _is_public(modules: Modules, command: Command) -> bool:
    """Whether its arguments may go into a plan: a script that git lacks may hold a user's token."""
    file, text = command.evidence.file, " ".join(command.arguments)
    plain = file.lower().endswith((".md", ".rst")) and secrecy.shown(text, public=False) == text
    return (plain and not modules.tree.is_untracked(file)) or modules.tree.is_in_git(file)


def is_readme_outdated(modules: Modules) -> bool:
    """Whether it runs a main script that the repo lacks, as after train.py became main.py."""
    written = _COMMAND.findall(modules.tree.readme)
    names = {path.rpartition("/")[2] for path in written if is_principal(path)}
    return not all(map(modules.layout.named, names))


def with_launched(modules: Modules, starts: Sequence[Start]) -> list[Start]:
    """Add the scripts that these launch, as with `os.system("python train.py ...")`."""
    found = {start.entry: start for start in starts}
    for start in (s for s in starts if not prepares(s.entry) and spawns(modules, s)):
        for written in _COMMAND.findall(modules.tree.text(start.entry)):
            path = modules.layout.find(start.folder, written)
            if path and path in modules.tree and not _PACKAGING.search(path):
                found.setdefault(path, Start(entry=path, folder=start.folder))
    return list(found.values())


def spawns(modules: Modules, start: Start) -> bool:
    return bool(_SPAWNS.search(modules.tree.text(start.entry)))


def plugins(modules: Modules, needs: Needs, start: Start) -> Iterator[str]:
    """The packages that the docs have an entry load, as with fairseq's `--user-dir`."""
    for command in (c for c in needs.commands if c.kind == "run" and c.path == start.entry):
        for written in _PLUGIN.findall(" ".join(command.arguments)):
            folder = modules.layout.guess(command.folder, written)
            if folder and modules.is_package(folder):
                yield f"{folder}/__init__.py"


def first_run(needs: Needs, entry: str) -> Command | None:
    """Return the docs' first command that runs an entry, a required one if any."""
    runs = (c for c in needs.commands if c.kind == "run" and c.path == entry)
    return min(runs, key=lambda command: command.optional, default=None)


def argument_words(needs: Needs, entry: str) -> set[str]:
    """Return the values with which the docs first run an entry: `crafter` of `--env=crafter`."""
    first = first_run(needs, entry)
    words = re.split(r"[ =,]", " ".join(first.arguments)) if first else ()
    return set(filter(str.isidentifier, words))


def evident(modules: Modules) -> list[Start]:
    """The train, test and demo scripts nearest to the root."""
    tiers: dict[tuple[bool, int], list[str]] = {}
    for path in filter(is_evident, modules.tree.python_files):
        folder = folder_of(path)
        in_tools = "/" not in folder and bool(_TOOL_FOLDER.fullmatch(folder))
        if modules.layout.is_vendored(path) or path.count("/") > 2:
            continue
        if cues.platform_of_file(path) == "other":
            continue
        if not in_tools and modules.layout.is_side(f"{folder}/"):
            continue
        text = modules.tree.text(path)
        in_package = modules.is_package(folder) or modules.is_package(folder_of(folder))
        only_defines = folder != "." and _DEFINES.search(text) and not _ACTS.search(text)
        is_script = _RUNS.search(text) or not (in_package or only_defines)
        if is_script and not _is_unit_test(modules, path):
            depth = path.count("/") - (folder in ("tools", "scripts"))
            tiers.setdefault((modules.layout.is_side(f"{folder}/"), depth), []).append(path)
    return [_guessed(modules, path) for path in tiers[min(tiers)]] if tiers else []


def untold_training(modules: Modules, needs: Needs) -> list[Start]:
    """Return the nearest `train.py` as a side script, if the README speaks of training."""
    if not re.search(r"(?i)\btrain(ing)?\b", modules.tree.readme):
        return []
    paths = (
        path for path in modules.tree.python_files if re.fullmatch(r"([^/]+/)?train\.py", path)
    )
    for path in sorted(paths, key=lambda path: (path.count("/"), path)):
        apart = any(is_under(path, home) for home in needs.subprojects)
        apart |= modules.layout.is_vendored(path) or modules.is_package(folder_of(path))
        if not apart:
            return [replace(_guessed(modules, path), side=True)]
    return []


def other_scripts(modules: Modules) -> list[Start]:
    """The scripts in the root, whatever they are called; with no code there, in its one folder."""
    own = [path for path in modules.tree.python_files if not modules.layout.is_side(path)]
    tops = {path.partition("/")[0] for path in own}
    folder = tops.pop() if len(tops) == 1 and "/" in own[0] else "."
    paths = [p for p in own if folder_of(p) == folder and not (prepares(p) or _PACKAGING.search(p))]
    found = [path for path in paths if _RUNS.search(modules.tree.text(path))]
    found = found or [path for path in paths if _WORKS.search(modules.tree.text(path))]
    return [Start(entry=path) for path in found]


def notebooks(modules: Modules, *, named: bool) -> list[Start]:
    """Return the notebooks nearest to the root; with `named`, those that the README names."""
    paths = [p for p in modules.tree.files if p.endswith(notebook.SUFFIX) and not prepares(p)]
    paths = [path for path in paths if not modules.layout.is_vendored(path)]
    if named:
        readme = unquote(modules.tree.readme)
        paths = [path for path in paths if path.rpartition("/")[2] in readme]
    else:
        depth = min((path.count("/") for path in paths), default=0)
        paths = [path for path in paths if path.count("/") == depth]
    return [Start(entry=p, folder=folder_of(p)) for p in paths if modules.tree.text(p).strip()]


def libraries(modules: Modules) -> list[Start]:
    """The packages that installing the repo gives."""
    if not modules.layout.is_project("."):
        return []
    files = (
        re.fullmatch(r"(?:src/|python/)?(\w+)/__init__\.py", path)
        for path in modules.tree.python_files
    )
    found = [Start(entry=m[0], module=m[1]) for m in files if m and not _NO_LIBRARY.fullmatch(m[1])]
    found = [start for start in found if not modules.layout.is_vendored(start.entry)]
    metadata = [name for name in PROJECT_FILES if name in modules.tree]
    words = set(re.findall(r"\w+", " ".join(map(modules.tree.text, metadata)).replace("-", "_")))
    return [start for start in found if start.module in words] or found


def chosen(modules: Modules, needs: Needs, written: Sequence[str]) -> list[Start]:
    """Return what --entry names: Python files, notebooks, modules, or shell scripts of the docs."""
    runs = [command for command in needs.commands if command.kind == "run"]
    starts: dict[str, Start] = {}
    for text in written:
        forms = (text, f"{text}.py", text.replace(".", "/") + ".py", f"{text}/__main__.py")
        paths = [path_in(modules, form) for form in forms]
        path = next((p for p in paths if p and p.endswith(_CODE) and p in modules.tree), "")
        if path.endswith(notebook.SUFFIX) and not modules.tree.text(path):
            raise InputError(f"--entry {text!r} is not a notebook in Python", "Name another entry.")
        found = [_as_run(c) for c in runs if path == c.path or paths[0] == c.evidence.file]
        if not (path or found):
            problem = "is not a Python script" if paths[0] else "is not in the repo"
            raise unmatched("--entry", text, problem, modules.tree.python_files)
        for start in found or [_guessed(modules, path)]:
            starts.setdefault(start.entry, start)
    return list(starts.values())


def path_in(modules: Modules, text: str) -> str | None:
    """The repo's file or folder that the user means: by its path there, or from where they are."""
    found = modules.layout.find(".", text)
    if found is None and "\0" not in text:
        full, root = Path(text).expanduser().absolute(), modules.tree.root
        if full.is_relative_to(root):
            return modules.layout.find(".", full.relative_to(root).as_posix())
    return found


def unmatched(flag: str, text: str, problem: str, known: Iterable[str]) -> InputError:
    names = sorted(set(known))
    tail = text.replace("\\", "/").rstrip("/").rpartition("/")[2].lower()
    near = [name for name in names if name.lower().rpartition("/")[2] == tail]
    near = list(dict.fromkeys([*near, *difflib.get_close_matches(text, names[:5_000])]))[:4]
    hint = f"Did you mean {' or '.join(near)}?" if near else ""
    if names and not near:
        hint = f"Choose from: {', '.join(names[:12])}{', ...' if names[12:] else ''}"
    return InputError(f"{flag} {text!r} {problem}", hint or f"This repo has nothing for {flag}.")


def _as_run(command: Command) -> Start:
    folders = []
    for part in filter(None, dict(command.env).get("PYTHONPATH", "").split(":")):
        base = "." if "{repo}" in part else command.folder
        if folder := inside(base, part.replace("{repo}", ".")):
            folders.append(folder)
    return Start(
        entry=command.path, folder=command.folder, module=command.module, python_path=tuple(folders)
    )


def _guessed(modules: Modules, path: str) -> Start:
    """Start a script where it lies, unless that is a package or a folder of tools."""
    folder, text = folder_of(path), modules.tree.text(path)
    if path.endswith(notebook.SUFFIX):
        return Start(entry=path, folder=folder)
    if re.search(r"sys\.path\.\w+\((?:\d+, *)?[\"']\.\.", text) and folder != ".":
        return Start(entry=path, folder=folder)
    while modules.is_package(folder) or _TOOL_FOLDER.fullmatch(folder.rpartition("/")[2]):
        folder = folder_of(folder)
    if re.search(r"(?m)^from \.", text) and is_under(path, folder) and "/" in path:
        name = path.removeprefix(f"{folder}/").removesuffix(".py")
        return Start(entry=path, folder=folder, module=name.replace("/", "."))
    return Start(entry=path, folder=folder)
