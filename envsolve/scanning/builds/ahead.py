"""Which JIT calls setup makes ahead of the first import."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from envsolve.kb import Knowledge
from envsolve.model.project import Extension, JitCall, JitFile, Project
from envsolve.scanning.builds.jit import Planned, read_jit, runnable
from envsolve.scanning.builds.sources import Repo
from envsolve.scanning.tree import Tree


def reread_jit(
    project: Project, patched: Mapping[str, bytes], planned: Planned | None = None
) -> tuple[tuple[JitCall, ...], tuple[JitFile, ...], list[str]]:
    """Return a toolchain's JIT calls, the files to run for others, and warnings for the rest."""
    repo = Repo(Tree(Path(project.root)), patched)
    built = {(e.file, e.kind) for e in project.builds.extensions if e.built and e.is_jit}
    rules = Knowledge().hazards
    files = sorted({file for file, _ in built})
    found = [one.extension for file in files for one in read_jit(repo, repo[file], rules, planned)]
    found = [e for e in found if (e.file, e.kind) in built]
    calls = one_for_each_folder(call for e in found for call in e.jit)
    runs = {e.file: run for e in found if not e.jit and (run := runnable(repo[e.file]))}
    late = [e for e in found if set(e.jit).isdisjoint(calls) and e.file not in runs]
    return calls, tuple(runs.values()), list(map(_warning, late))


def _warning(late: Extension) -> str:
    why = (
        "reuses the name of another build" if late.jit else "leaves it to a caller what to compile"
    )
    return (
        f"{late.file}:{late.line} {why}, so that extension is built when it is first used, "
        "not by setup"
    )


def one_for_each_folder(calls: Iterable[JitCall]) -> tuple[JitCall, ...]:
    """Return the first call of each name. Later ones would replace its result."""
    first: dict[tuple[object, object], JitCall] = {}
    for call in calls:
        arguments = json.loads(call.arguments)
        first.setdefault((arguments.get("name"), arguments.get("build_directory")), call)
    return tuple(first.values())
