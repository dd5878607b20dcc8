"""From every command that was read to the authors' procedure: each step once, in their order."""

from msgspec.structs import replace

from envsolve.model.project import ClonedFolder, Command, LocalPackage
from envsolve.scanning.dependencies.findings import Findings, Trust
from envsolve.scanning.dependencies.requirement import clean_url

MAX_RUNS = 200
MAX_LEFT = 200  # steps that setup leaves to the user
_MAX_CLONES = 40
_RUNS_OF_A_SCRIPT = 5


def commands(found: Findings) -> tuple[Command, ...]:
    """Return each step once, in the authors' order."""
    found.withdraw(*(clone.step for clone in found.clones if clone.maybe_own and clone.entered))
    steps = [
        replace(c, platform="") if found.is_for_any_platform(c.evidence.file) else c
        for c in found.commands
    ]
    # Of the commands that build one thing, the first that is not optional stands.
    chosen: dict[object, Command] = {}
    for step in sorted(steps, key=lambda step: (bool(step.platform), step.optional)):
        general = chosen.get((_subject(step), ""))
        if not (general and (step.arguments, step.env) == (general.arguments, general.env)):
            chosen.setdefault((_subject(step), step.platform), step)
    kept = set(map(id, chosen.values()))
    result: list[Command] = []
    unlisted = []
    for step in (step for step in steps if id(step) in kept):
        replaced = not step.platform and (_subject(step), "windows") in chosen
        if _has_room(result, step):
            result.append(replace(step, platform="linux") if replaced else step)
        elif step.kind == "other":
            unlisted.append(step)
    if unlisted:
        found.warnings.append(
            f"{unlisted[0].evidence}: from here on, {len(unlisted)} more commands are not run"
        )
    return tuple(result)


def _subject(step: Command) -> object:
    if step.kind == "other":
        return step.text, step.folder
    if step.kind in ("pip", "cmake"):
        return step.kind, step.path
    if step.kind == "script":  # `build` and then `install` are two steps
        return step.kind, step.path, tuple(a for a in step.arguments if not a.startswith("-"))
    return step.kind, step.path, step.folder, step.arguments


def _has_room(steps: list[Command], step: Command) -> bool:
    alike = [other for other in steps if other.kind == step.kind]
    if step.kind == "run" and sum(other.path == step.path for other in alike) >= _RUNS_OF_A_SCRIPT:
        return False
    return len(alike) < (MAX_LEFT if step.kind == "other" else MAX_RUNS)


def cloned_folders(found: Findings) -> tuple[ClonedFolder, ...]:
    """Return the clones that nothing installs, or their folders that are copied into the repo."""
    folders: dict[str, ClonedFolder] = {}
    for clone in found.clones[:_MAX_CLONES]:
        if clone.step is None or clone.used or clone.maybe_own:
            continue
        try:
            url = clean_url(f"git+{clone.url}").removeprefix("git+")
        except ValueError:
            continue
        places = [(source, path, [step.text]) for source, path, step in clone.copied]
        if clone.path and not places:
            places = [(".", clone.path, [])]
        for source, path, steps in places:
            folder = ClonedFolder(
                path=path,
                url=url,
                ref=clone.ref,
                source=source,
                steps=(clone.step.text, *(step.text for step in clone.checkouts), *steps),
            )
            folders.setdefault(path, folder)
    return tuple(folders.values())


def local_packages(found: Findings) -> tuple[LocalPackage, ...]:
    """Return the folders to install: a list's, then the docs', and a Dockerfile's only if alone."""
    told = [entry for entry in found.locals if entry[1] <= Trust.DOCS]
    told = told or [entry for entry in found.locals if entry[1] == Trust.SPARE]
    packages: dict[str, LocalPackage] = {}
    for package, _ in sorted(told, key=lambda entry: entry[1]):
        packages.setdefault(package.path, package)
    return tuple(packages.values())
