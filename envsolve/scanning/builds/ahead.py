"""Which JIT calls setup makes ahead of the first import."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from envsolve.kb import Knowledge
from envsolve.model.project import Extension, JitCall, JitFile, Project
from envsolve.scanning.builds.jit import Planned, read_jit, runnable
from envsolve.scanning.builds.sources import Repo
from envsolve.scanning.tree import Tree

_JIT = ("jit", "inline")


def patched_jit_calls(project: Project, patched: Mapping[str, bytes]) -> tuple[JitCall, ...]:
    """The JIT builds once the given files are replaced: flags and source strings are arguments."""
    return reread_jit(project, patched)[0]


def reread_jit(
    project: Project, patched: Mapping[str, bytes], planned: Planned | None = None
) -> tuple[tuple[JitCall, ...], tuple[JitFile, ...], list[str]]:
    """For one toolchain: the calls, the files to run for others, and a warning for the rest."""
    repo = Repo(Tree(Path(project.root)), patched)
    built = {(e.file, e.kind) for e in project.builds.extensions if e.built and e.kind in _JIT}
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
    """Calls that share a name replace each other's result, so only the first is made ahead."""
    first: dict[tuple[object, object], JitCall] = {}
    for call in calls:
        arguments = json.loads(call.arguments)
        first.setdefault((arguments.get("name"), arguments.get("build_directory")), call)
    return tuple(first.values())
