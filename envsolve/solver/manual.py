"""The commands of the authors' install sections that setup leaves to the user."""

import posixpath
from collections.abc import Collection, Iterator, Mapping

from envsolve.model.plan import Recipe
from envsolve.model.project import Command, LeftOut, Project
from envsolve.model.project.builds import path_of

_WHY = {
    "system": "it changes the system",
    "download": "it downloads",
    "outside": "it works outside the repo",
    "missing": "the repo has no such file, or git does not track it",
    "script": "it runs a script that is no build",
    "variable": "env.sh does not set it",
    "placeholder": "it holds a placeholder or prose, so setup takes only what is surely a package",
}
_UNKNOWN = "it is no build that setup knows"


def steps(
    project: Project, platform: str, recipe: Recipe, env: Mapping[str, str], named: Collection[str]
) -> Iterator[LeftOut]:
    """Yield each such command. `named` holds the paths that the plan builds or leaves out."""
    cloning = {text for clone in project.needs.clones for text in clone.steps}
    places: dict[str, list[str]] = {}
    whys: dict[str, str] = {}
    for command in project.needs.commands:
        if command.kind == "run" or not command.applies(platform):
            continue
        if command.text in cloning:
            why = "" if recipe.clones else "--sources lacks `vendor`"
        elif command.kind == "other":
            why = _why_left(command, project, recipe, env)
        else:
            why = "" if _is_covered(command, project, named) else _UNKNOWN
        if why:
            places.setdefault(command.text, []).append(str(command.evidence))
            whys.setdefault(command.text, why)
    for text, why in whys.items():
        yield LeftOut(text, f"{', '.join(dict.fromkeys(places[text]))}; {why}", cause="manual")


def _why_left(command: Command, project: Project, recipe: Recipe, env: Mapping[str, str]) -> str:
    """Say why a command is left to the user; nothing, if this plan covers it after all."""
    if command.reason == "options":
        return f"setup does this without {', '.join(command.arguments)}"
    if command.reason == "script" and command.path in project.reach.entries:
        return ""
    exported = {f"{name}={value}" for name, value in env.items()}
    if command.reason == "variable" and exported.issuperset(command.arguments):
        return ""
    generated = (path for install in recipe.installs for path in install.generated)
    if command.path and any(f"{path.rpartition('_')[0]}.i" == command.path for path in generated):
        return ""
    return _WHY.get(command.reason, _UNKNOWN)


def _is_covered(command: Command, project: Project, named: Collection[str]) -> bool:
    """Tell whether a build command is one that the plan does, or names as left out."""
    if not command.installing or any(e.is_built_by(command) for e in project.builds.extensions):
        return True
    if command.kind == "script" and posixpath.basename(command.path) != "setup.py":
        return command.path in named
    is_absent = any(f"{command.path}/".startswith(f"{s.path}/") for s in project.builds.submodules)
    return is_absent or (command.kind in ("pip", "script") and path_of(command) in named)
