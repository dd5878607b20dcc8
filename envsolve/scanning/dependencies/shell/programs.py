"""What kind of step a command is: it installs, it builds, it starts a script, or it is left."""

import posixpath
import re
from dataclasses import replace as replace_fields
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from envsolve.model import lazy
from envsolve.model.project.builds import is_goal, is_planned
from envsolve.scanning import generators
from envsolve.scanning.dependencies import cues, requirement, specs
from envsolve.scanning.dependencies.findings import Trust
from envsolve.scanning.dependencies.layout import folder_of
from envsolve.scanning.dependencies.shell import installers
from envsolve.scanning.dependencies.shell.folders import REPO, absolute, relative
from envsolve.scanning.dependencies.shell.invocation import (
    Invocation,
    extras_in,
    with_values_joined,
)
from envsolve.scanning.dependencies.shell.state import portable
from envsolve.scanning.makefiles import Makefile

_CONDA_VERBS = {"install", "create", "update"}
_SETUP_VERBS = {"install", "develop", "build", "build_ext", "bdist_wheel"}
_BUILD_SCRIPT = lazy.compile(r"\b(setup|create_extension|cythonize|set_source) ?\(")
_LAUNCHER = lazy.compile(
    r"torchrun|deepspeed|accelerate|colossalai|streamlit|gradio|ipython|torchpack|fabric"
    r"|(torch\.distributed|accelerate|deepspeed|multiproc|pdb|ipdb|cProfile)\b.*"
)
_PREPARES = lazy.compile(r"preprocess|^convert|^(create|gen\w*)_(data|lmdb|gt)")
_RUNS = lazy.compile(r"train|test|eval|demo|infer|predict|sample|main|run|app|finetun|example")
_ONLY_RUNS = lazy.compile(r"(train|main|launch|generate|demo|eval|inference|webui|test[a-z]*)\.py")
_PREPARING = r"prepar|preprocess|download|fetch|setup|install|init|build|compile|convert|extract"
_ASKS_TO_PREPARE = lazy.compile(rf"(-*|--\w+=)({_PREPARING})[a-z]*([_-](only|data\w*))?")
_MAKES = lazy.compile(rf"{_PREPARING}|gen|make|create|config|data|patch|fix")
_INSTALLER = lazy.compile(r"(.*/)?(install|setup|build|compile)\w*\.py")
_GIVEN_TO_A_SHELL = lazy.compile(
    r"""\s*(os\.chdir|os\.system|subprocess\.\w+)\(f?(["'])(.*?)\2[,)]"""
)
_COMPILERS = ("nvcc", "g++", "gcc", "cc", "c++", "$nvcc", "$cxx", "$cc")
_SYSTEM = lazy.compile(r"sudo|apt(-get)?|yum|dnf|dpkg|pacman|zypper|choco|winget|snap|module")
_CODE_FOLLOWS = ("-m", "--module", "-c")
_UNPACK = ("tar", "unzip", "7z", "unrar")
_DOWNLOAD = lazy.compile(r"wget|curl|gdown|aria2c|huggingface-cli|hf|kaggle|aws|gsutil|modelscope")
# In the rules of a Makefile.
_COMPILES = lazy.compile(
    r"\b(nvcc|gcc|cc|clang|cmake)\b|[gc]\+\+|\$[({]?(NVCC|CXX|CC|[<^])|\.(o|so|cu)\b"
)
_DELETES = lazy.compile(r"(rm|find|echo|mv|cp) ")


def record(call: Invocation) -> None:
    """Record the step that it is. The caller lists what this does not settle."""
    program, rest = call.program, call.words[1:]
    if _generates(call):
        return
    match [program, *rest]:
        case ["python", *_]:
            _python(call, rest)
        case ["pip" | "mim" | "uv" | "poetry" | "pdm", *_]:
            _installer(call, program, rest)
        case ["conda", "develop", path]:
            folders = call.state.python_path(path)
            call.state.found.python_path += folders
            call.settled = bool(folders)
        case ["conda" | "mamba" | "micromamba", *_]:
            if _CONDA_VERBS & set(rest[:2]):
                installers.conda_install(call, rest[1 if rest[0] in _CONDA_VERBS else 2 :])
        case ["uvicorn", target, *_] if ":" in target:
            _module(call, target.partition(":")[0], [])
        case ["git", *_]:
            installers.git(call, rest)
        case ["cmake", *_]:
            _cmake(call, rest)
        case ["mkdir", *_]:
            call.state.folders.made.update(map(call.state.folders.exact, rest))
        case ["cp" | "mv" | "ln", *_]:
            _copy(call, [word for word in rest if not word.startswith("-")])
        case ["swig", *options, interface] if interface.endswith(".i"):
            usual = {*options} <= {"-python", "-c++", "-py3"}  # with these, a build may run it
            file = call.find_file(interface) if usual else None
            call.leave("unknown", path=file.path if file else "")
        case _ if program in _COMPILERS:
            _compile(call)
        case _ if program.endswith(".py"):
            # Prose also names files. One that is run has options, or a path from here.
            if (call.place.block and call.words[0][:2] == "./") or any(w[0] == "-" for w in rest):
                _script(call, call.words[0], rest)
        case ["usage:", script, *arguments] if script.endswith(".py"):  # as --help prints it
            _script(call, script, arguments)
        case _ if call.words[0] in call.state.found.console_scripts and not _starts_script(rest):
            if rest or call.place.block or call.by_uv:  # a sentence may only name it
                _module(call, call.state.found.console_scripts[call.words[0]], rest, call.words[0])
        case [_, "run" | "launch", *_] if program not in ("docker", "sudo"):
            _launch(call, rest)
        case _ if _LAUNCHER.fullmatch(program):
            _launch(call, rest)
        case [_, _, *_] if _SYSTEM.fullmatch(program):
            call.leave("system")
        case [_, _, *_] if _DOWNLOAD.fullmatch(program) or program in _UNPACK:
            call.state.folders.unpacked |= program in _UNPACK
            call.leave("download")


def _starts_script(words: list[str]) -> bool:
    return words[:1] in (["run"], ["launch"]) and any(word.endswith(".py") for word in words)


def installer_lines(call: Invocation) -> tuple[str, list[tuple[int, str]]] | None:
    """Return the file of `python install.py`, and the commands that it gives to a shell."""
    written = "".join(call.words[1:2])
    file = call.program == "python" and _INSTALLER.fullmatch(written) and call.find_file(written)
    text = call.state.found.tree.text(file.path) if file else ""
    lines = [
        (number, f"cd {given[3]}" if given[1] == "os.chdir" else f"( {given[3]} )")
        for number, line in enumerate(text.split("\n"), 1)
        if (given := _GIVEN_TO_A_SHELL.match(line))
    ]
    return (file.path, lines) if file and lines and not _BUILD_SCRIPT.search(text) else None


def _installer(call: Invocation, program: str, words: list[str]) -> None:
    if program in ("poetry", "pdm", "uv") and words[:1] in (["install"], ["sync"]):
        installers.sync(call, extras_in([program, *words]))
        if ignored := [w for w in words if re.match("--(without|only|all-[gp]|no-install)", w)]:
            call.leave("options", arguments=ignored)
    elif program == "uv" and words[:1] in (["venv"], ["python"]):
        if python := re.search(r"(?:-p|--python|pin|install)[ =](3\.\d+)\b", " ".join(words)):
            call.state.found.state("python", specs.series(python[1]), call.place)
    elif verb := next((word for word in words[:3] if word in ("install", "add")), None):
        installers.pip_install(call, words[words.index(verb) + 1 :])


def _python(call: Invocation, words: list[str]) -> None:
    while words and words[0].startswith("-") and not words[0].startswith(_CODE_FOLLOWS):
        words = words[2 if words[0] in ("-W", "-X") else 1 :]
    match words:
        case ["-m", "pip" | "mim" | "uv" as program, *rest]:
            _installer(call, program, rest)
        case ["-m" | "--module", module, *rest] if _LAUNCHER.fullmatch(module):
            _launch(call, rest)
        case ["-m" | "--module", module, *rest]:  # the long form is uv's
            _module(call, module, rest)
        case [file, *rest] if file.endswith(".py"):
            _script(call, file, rest)


def _launch(call: Invocation, words: list[str]) -> None:
    launchers = (
        call.words[0],
        *(b.partition(".")[0] for a, b in pairwise(call.words[:3]) if a == "-m"),
    )
    known = call.state.found.names.knows
    call.brings += [name for name in launchers if _LAUNCHER.fullmatch(name) and known(name)]
    if call.program == "accelerate" and re.search("deepspeed|zero[123_]", " ".join(words[:4])):
        call.brings.append("deepspeed")
    for at, word in enumerate(words):
        if word.endswith(".py") and not word.startswith("-"):
            return _script(call, word, words[at + 1 :])
        if word in ("-m", "--module") and words[at + 1 :]:
            return _module(call, words[at + 1], words[at + 2 :])
    return None


def _module(call: Invocation, module: str, arguments: list[str], program: str = "") -> None:
    found, stem = call.state.found, module.removesuffix(".py").replace(".", "/")
    module = module.removesuffix(".py")  # Python would refuse `-m train.py`
    for written in (f"{stem}.py", f"{stem}/__init__.py" if program else f"{stem}/__main__.py"):
        file = call.find_file(written)
        if file and f"/{file.path}".endswith(f"/{written}"):
            # An installed package is found from wherever the user is.
            installed = (p.path for p, trust in found.locals if trust <= Trust.DOCS)
            roots = (posixpath.normpath(f"{p}/{s}") for p in installed for s in ("", "src"))
            here = relative(call.state.folders.cwd)
            here = here if here and here in found.layout.folders else "."
            call.console_script = program
            return _run(
                call, file.path, here if file.folder in roots else file.folder, arguments, module
            )
    if "download" in arguments[:1] or cues.downloads(module):
        call.leave("download")
    return None


def _script(call: Invocation, written: str, arguments: list[str]) -> None:
    files, name = call.find_scripts(written), posixpath.basename(written)
    file = files[0] if files else None
    text = call.state.found.tree.text(file.path) if file else ""
    builds = _BUILD_SCRIPT.search(text)
    with_verb = _SETUP_VERBS & set(arguments) and (builds or name.startswith("setup"))
    if with_verb or (builds and name != "setup.py" and re.search("setup|build|compile", name)):
        installers.setup_script(call, written, arguments)
    elif cues.downloads(name):
        call.leave("download")
    elif file and name != "setup.py" and _INSTALLER.fullmatch(name) and call.place.installing:
        call.leave("script")
    elif file and name != "setup.py":
        for match in files:
            _run(call, match.path, match.folder, arguments)
    elif not file:
        call.leave("outside" if call.state.folders.clone_at(written) else "missing")


def _run(call: Invocation, path: str, folder: str, arguments: list[str], module: str = "") -> None:
    optional = not call.place.usage or bool(_PREPARES.search(posixpath.basename(path)))
    found = call.state.found
    if call.by_uv and not (optional or found.locals) and "pyproject.toml" in found.tree:
        installers.sync(replace_fields(call, text="uv sync"), [])  # as `uv run` does by itself
    for name in call.brings:
        requirement.add(found, name, replace(call.place, optional=True, trust=Trust.ASIDE))
    call.add("run", path, folder, arguments, module=module, optional=optional)
    # A sentence may only name one of the repo's commands.
    if call.place.installing and (call.place.block or call.words[1:] or call.by_uv):
        call.leave("script", path=path if _is_run(call, path, arguments, optional) else "")


def _is_run(call: Invocation, path: str, arguments: list[str], optional: bool) -> bool:
    """Whether a line of an install section uses the script, and prepares nothing with it."""
    name = posixpath.basename(path)
    if any(map(_ASKS_TO_PREPARE.fullmatch, arguments)):
        return False
    if _ONLY_RUNS.fullmatch(name) or (not optional and _RUNS.search(path)):
        return True
    # Under a heading such as "Getting started", the preparations come first.
    earlier = (c for c in call.state.found.commands if c.kind == "other" and c.reason == "script")
    follows_a_run = any(c.path and c.evidence.file == call.place.file for c in earlier)
    return follows_a_run and not optional and not _MAKES.search(name)


def _cmake(call: Invocation, words: list[str]) -> None:
    folders, found = call.state.folders, call.state.found
    if words[:1] in (["--build"], ["--install"]):
        _build_configured(call, "".join(words[1:2]))
        return
    if not words or words[0] in ("--version", "-E"):
        return
    joined = with_values_joined(words, ("-S", "-B", "-D", "-G", "-A", "-T"))
    given = {word[:2]: word[2:] for word in joined if word.startswith(("-S", "-B"))}
    source = given.get("-S") or next((word for word in joined if not word.startswith("-")), ".")
    build = folders.exact(given.get("-B", "."))
    found.configured[build] = None
    top = call.find_build_file(f"{source}/CMakeLists.txt")
    if top is None:
        _leave_outside(call)
        return
    defined = [word for word in joined if word.startswith("-D")]
    path, folder = folder_of(top.path), relative(build)
    inside = folder and top.path == relative(folders.exact(f"{source}/CMakeLists.txt"))
    folder = folder if folder and inside else posixpath.normpath(f"{path}/build")
    found.configured[build] = call.add("cmake", path, folder, filter(None, map(portable, defined)))
    lost = [word for word in defined if not (portable(word) or re.search("(?i)cuda|torch", word))]
    if lost:
        call.leave("options", arguments=[word.partition("=")[0] for word in lost])


def _build_configured(call: Invocation, folder: str) -> None:
    """Take a build of what CMake configured as part of that step, which may now install it."""
    found = call.state.found
    step = found.configured.get(call.state.folders.exact(folder))
    call.settled = step is not None
    if step and step in found.commands and {"install", "--install"} & set(call.words):
        arguments = (*step.arguments, "install")
        found.commands[found.commands.index(step)] = replace(step, arguments=arguments)


def _leave_outside(call: Invocation) -> None:
    """List a build in another repo's clone, or in a folder that the repo does not have."""
    if inside := call.state.folders.clone_at("."):
        inside[0].used = True
    call.leave("outside")


def _generates(call: Invocation) -> bool:
    """Record the command if it generates code from the repo's sources, here or from the root."""
    words = [call.program, *(word.replace(REPO, "{repo}") for word in call.words[1:])]
    for folder in filter(None, (relative(call.state.folders.cwd), ".")):
        run = generators.read(words, generators.WorkingFolder(call.state.found.tree.root, folder))
        if run:
            call.add("generate", run.sources[0], folder, words)
            return True
    return False


def _compile(call: Invocation) -> None:
    sources = [word for word in call.words[1:] if re.search(r"\.(cu|c|cc|cpp|o)$", word)]
    folder = relative(call.state.folders.cwd)
    if not sources:
        return  # it asks for the version
    if (file := call.find_file(sources[-1])) and REPO not in sources[-1]:
        folder = file.folder
    if folder and not any("$" in word for word in call.words[1:]):
        arguments = [call.program.lstrip("$").replace("cxx", "c++"), *call.words[1:]]
        call.add("compile", call.place.file, folder, arguments)
    else:
        call.leave("unknown")


def _copy(call: Invocation, paths: list[str]) -> None:
    """Note a copy of the repo's code or of a clone, which then stands for the original."""
    folders = call.state.folders
    if len(paths) < 2:
        return
    *sources, target = paths
    source = relative(folders.exact(sources[0]))
    layout = call.state.found.layout
    if source not in layout.folders and all(p in layout.folders for p in sources[0].split("/")):
        source = sources[0].rpartition("/")[2]  # `mv ops-1.4/ops-1.8 ops` offers a choice
    is_new = not folders.clone_at(target) and relative(folders.exact(target)) not in layout.folders
    if call.program == "cp" and source and is_new and sources[1:]:
        folders.add_copy(target, folder_of(source))
    elif source and source in layout.folders and is_new and not sources[1:]:
        within = target.endswith("/") or folders.exact(target) in folders.made
        folders.add_copy(f"{target}/{posixpath.basename(source)}" if within else target, source)
    elif (step := call.leave("unknown")) and (inside := folders.clone_at(sources[0])):
        clone, folder = inside
        name = posixpath.basename(folders.exact(sources[0]))
        path = not folders.clone_at(target) and folders.landing(name, target)
        if path and not sources[1:] and re.fullmatch(r"[\w-]+", name):
            clone.copied.append((folder or ".", path, step))


class MakeRecipe(NamedTuple):
    file: str
    folder: str
    lines: list[tuple[int, str]]


def make_recipe(call: Invocation) -> MakeRecipe | None:
    """Return the commands that `make` stands for. One that compiles is recorded as a step."""
    found, folders = call.state.found, call.state.folders
    joined = with_values_joined(call.words[1:], ("-C", "-f"))
    given = {word[:2]: word[2:] for word in joined if word.startswith(("-C", "-f"))}
    words = [w for w in joined if w and w[0] != "-" and not w.isdigit() and portable(w)]
    folder = given.get("-C", ".")
    if folders.exact(folder) in found.configured:
        _build_configured(call, folder)
        return None
    if words[:1] == ["sure"] or words in (["clean"], ["distclean"]):
        call.settled = True  # prose, or what setup does by building afresh
        return None
    if "clean" in words[-1:]:
        return None
    names = [given["-f"]] if "-f" in given else ["Makefile", "GNUmakefile"]
    file = next(filter(None, (call.find_file(posixpath.join(folder, n)) for n in names)), None)
    if file is None:
        clone = folders.clone_at(folder)
        if clone and found.is_package(clone[0].url):
            installers.from_clone(call, folder, False)
        else:
            _leave_outside(call)
        return None
    path = folder_of(file.path)
    overrides = dict(word.split("=", 1) for word in words if "=" in word)
    targets = [word for word in words if "=" not in word]
    variables = dict.fromkeys(("CURDIR", "PWD", "shell pwd"), absolute(path)) | {"MAKE": "make"}
    lines, compiles = _reached(Makefile(found.tree, file.path, variables | overrides), targets)
    if compiles:
        named = ["-f", posixpath.basename(file.path)] if "-f" in given else []
        if any(word.startswith(("-j", "--jobs")) for word in joined):
            named.append("-j")
        call.add("make", path, path, [*named, *words])
        lost = [w.partition("=")[0] for w in joined if "=" in w and w[0] != "-" and w not in words]
        lost = [name for name in lost if not is_planned(name, "")]
        if lost := lost + [word for word in targets if not is_goal(word) and "clean" not in word]:
            call.leave("options", arguments=lost)
        return None
    call.settled = True
    return MakeRecipe(file.path, path, lines)


def _reached(makefile: Makefile, targets: list[str]) -> tuple[list[tuple[int, str]], bool]:
    """The lines that making `targets` runs, in order, and whether it compiles anything."""
    rules = makefile.reached(targets)
    lines = [(number, line.replace("$$", "$")) for rule in rules for number, line in rule.recipe]
    said = [word for rule in rules for word in f"{rule.targets} {rule.prerequisites}".split()]
    said += [line for _, line in lines if not _DELETES.match(line)]
    # With no line found, the rules are computed: it is a build.
    return lines, not lines or any(_COMPILES.search(text) or text[:1] == "$" for text in said)
