"""For a line that no step carries out: whether it is a command, and what it changes or exports."""

import posixpath
import re

from envsolve.model import lazy
from envsolve.model.project.builds import is_planned
from envsolve.scanning.dependencies import placeholders, secrecy
from envsolve.scanning.dependencies.names import normal
from envsolve.scanning.dependencies.shell.folders import relative
from envsolve.scanning.dependencies.shell.invocation import Invocation

# These only print, test or steer the shell, unless their output is sent to a file.
READERS = lazy.compile(
    r"echo|printf|ls|ll|dir|cat|pwd|which|where|whereis|type|hash|head|tail|less|more|wc|e?grep"
    r"|tree|date|uname|whoami|hostname|nproc|lscpu|lsb_release|free|df|du|ldd|diff|cut|tr|yes"
    r"|dirname|basename|realpath|readlink|printenv|nvidia-smi|clear|cls|read|sleep|wait|pause|rem"
    r"|set|shopt|exit|return|continue|trap|shift|getopts?|true|false|fi|done|esac|usage|@echo"
    r"|setlocal|endlocal|goto|write-host|write-output"
)
# What setup does in its own way: choosing Python, making and entering an environment.
_ENVIRONMENT = lazy.compile(
    r"(source |\. )?(\S*[/\\])?(de)?activate\b.*|(source|\.) \S*(conda\.sh|\.(ba|z)shrc|profile)"
    r"|(virtualenv|mkvirtualenv|workon|pyenv|python -m (venv|virtualenv|ensurepip))\b.*"
    r"|(conda|mamba|micromamba) ((de)?activate|init|shell\S*|info|list|search|clean|env list)\b.*"
    r"|(uv|poetry|pdm|pipenv|pixi) (venv|shell|python|env)\b.*"
    r"|((ba)?sh )?\S*(conda|forge)\S*\.sh\b.*",
    re.I,
)
_QUERY = lazy.compile(
    r"\S+ (--version|-V|-version|--help|-h)|(g?cc|[gc]\+\+|nvcc) -v|command -v .*"
    r"|(python -m |uv )?pip (list|show|freeze|check|cache|--version|-V)\b.*"
    r"|git (status|log|diff|show|rev-parse|describe|branch|remote -v)( -.*| HEAD)?"
    r"|find(?!.* -(exec|ok|delete|fprint|fls)).*"
)
_PRINTS = lazy.compile(r"\s*(import [\w., ]+|from [\w.]+ import [\w*, ]+|print\(.*\)|)\s*")
_CALLED = lazy.compile(r"(\w*)\(")
_ASKS = lazy.compile(r"print|str|len|format|(is|has|get)_\w+|\w*(version|count|available)|show")
_BUILD_OUTPUT = lazy.compile(r"_?build[\w-]*|dist|.*\.(egg-info|egg|so|o|pyc)|__pycache__")
# Programs whose name is enough to take a line for a command.
_TOOLS = lazy.compile(
    r"python|pip|conda|mamba|micromamba|mim|uv|poetry|pdm|pipenv|pixi|git|(ba|z)?sh|source|\.|sudo"
    r"|rm|rmdir|cp|mv|ln|touch|mkdir|chmod|chown|sed|awk|find|xargs|patch|tee|ninja|swig|protoc"
    r"|cython(ize)?|meson|scons|bazel|cargo|npm|docker|pytest|ulimit|rscript|matlab|ldconfig"
)
_PROGRAM = lazy.compile(r"[A-Za-z_$./~][\w$./{}+~\\-]*(?<!/)")
_PYTHON = ("import", "from", "print", "def", "class", "assert", "//")
_VERSION = lazy.compile(r"[<>=~≥]+.*|v?\d+\.[\dx.]*\+?,?|\(.*|[:\u2013\u2014]")
_LABEL = lazy.compile(r"[\w/]+:")
_FIGURE = lazy.compile(r"[(\[]?\d+([./]\d+)?(e-?\d+)?[%)\],]*")
_ACTS = lazy.compile(r"-.+|.*[/=].*|.*\.[a-z]\w*|\.+|install|build|setup|init|download|login|run")

# For assignments.
_NAME = lazy.compile(r"([A-Za-z_]\w*)(\+?=.*)?", re.S)
_SEARCH_PATH = lazy.compile(r"\w*PATH")
_OF_THE_TOOLCHAIN = lazy.compile(r"(?i)cuda|conda|gcc|^\$\w*PATH$|^\$_$|^$")
_SUBSTITUTION = lazy.compile(r"(?:\$\(|`)\s*([^\s)`]+) ?([^\s)`]*)")
_QUERIES = lazy.compile(r"\(.*|cd|command|git|nvcc|conda|sed|awk|find|expr|seq|getconf|pip3?")


def is_command(call: Invocation) -> bool:
    """Whether a line is a command, and not a package, Python, output or prose."""
    first, *rest = call.words
    block, tool = call.place.block, _TOOLS.fullmatch(call.program) or first == "."
    if first.startswith("$env:"):  # PowerShell's export
        return True
    if not _PROGRAM.fullmatch(first) or first in _PYTHON or first.startswith("..."):
        return False
    if block == "script" or (first.startswith("./") and (block or rest or "." not in first[2:])):
        return True
    if rest and _VERSION.fullmatch(rest[0]):
        return False
    if not rest:
        if tool:
            return bool(block) and call.program in ("ninja", "scons", "pytest", "ldconfig")
        is_word = bool(re.fullmatch(r"[a-z][\w-]*", first))
        return block == "shell" and is_word and not call.state.found.names.knows(normal(first))
    if tool:
        return True
    has_option = any(re.match(r"--?\w", word) for word in rest)
    is_prose = any(map(placeholders.is_english, call.words[:4]))
    if not has_option and (is_prose or _is_output(call.words)):
        return False
    is_plain = not has_option and (block != "shell" or all(map(str.isalpha, rest)))
    if block == "other" or (first[0].isupper() and is_plain):
        return False
    return bool(block) or any(map(_ACTS.fullmatch, rest))


def _is_output(words: list[str]) -> bool:
    """Whether it reads as a program's output: `Creating model: cnn`, or `epoch 1 loss 0.25`."""
    if not (words[0].isalpha() and words[1:]):
        return False
    figures = sum(bool(_FIGURE.fullmatch(word)) for word in words)
    return bool(_LABEL.fullmatch(words[1])) or (figures > 1 and len(words) > 3)


def changes_nothing(call: Invocation) -> bool:
    """Whether the environment and the repo are as good without it."""
    program, rest = call.program, call.words[1:]
    line = " ".join([program if program in ("python", "pip") else call.words[0], *rest])
    if READERS.fullmatch(program) or _ENVIRONMENT.fullmatch(line) or _QUERY.fullmatch(line):
        return True
    if program == "eval":
        return bool(re.search("conda|mamba|pyenv", call.text))
    paths = [word for word in rest if not word.startswith("-")]
    match [program, *rest]:
        case ["python", "-c", code]:
            prints = all(map(_PRINTS.fullmatch, re.split(r"[;\n]", code)))
            return prints and all(map(_ASKS.fullmatch, _CALLED.findall(code)))
        case ["docker" | "nvidia-docker" | "singularity" | "apptainer" | "xhost", *_]:
            return call.place.optional  # in a section on containers: setup is the other way
        case ["brew", *_]:  # for macOS
            return True
        case ["chmod", *_]:  # envsolve reads a script, and does not execute it
            return all(path.endswith(".sh") for path in paths[1:])
        case ["rm", *_]:  # setup builds afresh
            return all(map(_is_build_output, paths))
        case ["mkdir", *_]:
            made = (call.state.folders.exact(path) for path in paths if not _is_build_output(path))
            return all(relative(path) in call.state.found.layout.folders for path in made)
    return False


def _is_build_output(path: str) -> bool:
    return bool(_BUILD_OUTPUT.fullmatch(posixpath.basename(path.rstrip("/*"))))


def settle_assignment(call: Invocation, written: list[str], *, exported: bool) -> None:
    """List a line that only assigns, if it runs something or exports what setup does not set."""
    if not call.place.installing or call.place.block == "other":
        return
    if _runs_something(written) or (exported and any(word[0] in "$`" for word in written)):
        call.leave("unknown")
        return
    if not exported or (call.words[0] == "set" and not any("=" in word for word in written)):
        return
    names = [name for name in _names(written) if not _is_replaced(call, name)]
    if not call.place.lasting:  # the script's own builds get those that can be stored
        names = [name for name in names if not _reaches_builds(call, name)]
    if names:
        values = (call.state.storable(name, call.place) or secrecy.HIDDEN for name in names)
        call.leave("variable", arguments=map("{}={}".format, names, values))


def settle_inline(call: Invocation, written: list[str]) -> None:
    """List the variables before a command that setup carries out without them."""
    names = (name for name in _names(written) if not _is_replaced(call, name))
    if lost := [name for name in names if not _reaches_builds(call, name)]:
        call.leave("options", arguments=lost)


def _names(written: list[str]) -> list[str]:
    return [match[1] for word in written if (match := _NAME.fullmatch(word))]


def _is_replaced(call: Invocation, name: str) -> bool:
    """Whether the plan sets it in its own way."""
    value = call.state.variables.get(name, "")
    if name == "PYTHONPATH":
        return value != f"${name}"  # it holds a folder of the repo
    if _SEARCH_PATH.fullmatch(name):
        return all(_OF_THE_TOOLCHAIN.search(part) for part in re.split("[:;]", value))
    chooses_tool = is_planned(name, "") or value.startswith("/usr/local/cuda")
    return chooses_tool and name != "CUDA_VISIBLE_DEVICES"


def _reaches_builds(call: Invocation, name: str) -> bool:
    value = call.state.storable(name, call.place)
    return bool(value) and not is_planned(name, value)


def _runs_something(written: list[str]) -> bool:
    """Whether a value is the output of a command that may do more than print."""
    for program, first in _SUBSTITUTION.findall(" ".join(written)):
        prints = READERS.fullmatch(program) or _QUERIES.fullmatch(program)
        if not (prints or first in ("-c", "--version", "-V")):
            return True
    return False
