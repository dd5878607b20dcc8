"""Which of the authors' variables setup does not set, so that the user is told of them."""

import re

from envsolve.model import lazy
from envsolve.model.project.builds import is_planned
from envsolve.scanning.dependencies import secrecy
from envsolve.scanning.dependencies.shell import effects
from envsolve.scanning.dependencies.shell.invocation import Invocation

_NAME = lazy.compile(r"([A-Za-z_]\w*)(\+?=.*)?", re.S)
_SEARCH_PATH = lazy.compile(r"\w*PATH")
_OF_THE_TOOLCHAIN = lazy.compile(r"(?i)cuda|conda|gcc|^\$\w*PATH$|^\$_$|^$")
_SUBSTITUTION = lazy.compile(r"(?:\$\(|`)\s*([^\s)`]+) ?([^\s)`]*)")
_QUERIES = lazy.compile(r"\(.*|cd|command|git|nvcc|conda|sed|awk|find|expr|seq|getconf|pip3?")


def settle(call: Invocation, written: list[str], *, exported: bool) -> None:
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
        prints = effects.READERS.fullmatch(program) or _QUERIES.fullmatch(program)
        if not (prints or first in ("-c", "--version", "-V")):
            return True
    return False
