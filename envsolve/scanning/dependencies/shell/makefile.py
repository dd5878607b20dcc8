"""A call of `make`: a build of its own, or only a name for some shell commands."""

import posixpath
from typing import NamedTuple

from envsolve.model import lazy
from envsolve.model.project.builds import is_goal, is_planned
from envsolve.scanning.dependencies.shell import installers, programs
from envsolve.scanning.dependencies.shell.folders import absolute
from envsolve.scanning.dependencies.shell.invocation import Invocation, with_values_joined
from envsolve.scanning.dependencies.shell.state import portable
from envsolve.scanning.makefiles import Makefile

_COMPILES = lazy.compile(
    r"\b(nvcc|gcc|cc|clang|cmake)\b|[gc]\+\+|\$[({]?(NVCC|CXX|CC|[<^])|\.(o|so|cu)\b"
)
_DELETES = lazy.compile(r"(rm|find|echo|mv|cp) ")


class MakeRecipe(NamedTuple):
    file: str
    folder: str
    lines: list[tuple[int, str]]


def read(call: Invocation) -> MakeRecipe | None:
    """Return the commands that `make` stands for. One that compiles is recorded as a step."""
    found, folders = call.state.found, call.state.folders
    joined = with_values_joined(call.words[1:], ("-C", "-f"))
    given = {word[:2]: word[2:] for word in joined if word.startswith(("-C", "-f"))}
    words = [w for w in joined if w and w[0] != "-" and not w.isdigit() and portable(w)]
    folder = given.get("-C", ".")
    if folders.exact(folder) in found.configured:
        programs.build_configured(call, folder)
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
            programs.leave_outside(call)
        return None
    path = posixpath.dirname(file.path) or "."
    overrides = dict(word.split("=", 1) for word in words if "=" in word)
    targets = [word for word in words if "=" not in word]
    variables = dict.fromkeys(("CURDIR", "PWD", "shell pwd"), absolute(path)) | {"MAKE": "make"}
    lines, compiles = _reached(Makefile(found.tree, file.path, variables | overrides), targets)
    if compiles:
        named = ["-f", posixpath.basename(file.path)] if "-f" in given else []
        if any(word.startswith(("-j", "--jobs")) for word in joined):
            named.append("-j")
        call.add(kind="make", path=path, folder=path, arguments=[*named, *words])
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
