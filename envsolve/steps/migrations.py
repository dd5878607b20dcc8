"""Reading what earlier releases kept inside an environment. Written by envsolve."""

import json
import os
from pathlib import Path
from typing import List

from . import products
from .leftovers import Leftovers, plan_name
from .tools import checksum, fingerprint, read_state, stamp_of, write_atomic


def stale_builds(state: Path, out: Path) -> List[str]:
    """Their records have only the times of the libraries, and of what some compilers read."""
    changed: List[object] = []
    for file in state.glob("work/build-*.done"):
        try:
            stamps = json.loads(file.read_text(encoding="utf-8"))[1].items()
        except (ValueError, LookupError, AttributeError, TypeError):
            return [f"a build may be stale, as {file} is damaged"]
        changed += [path for path, was in stamps if stamp_of(os.path.realpath(path)) != was]
    built = [file.stat().st_mtime_ns for file in state.glob("work/build-*.done")]
    if built and not changed:
        repo = (out / read_state(out / "envsolve.json", repo="..")["repo"]).resolve()
        native = (path for path in products.sources(repo) if products.is_native(path))
        changed += [path for path in native if path.lstat().st_mtime_ns > max(built)]
    return [f"a build is stale, as {path} has changed" for path in changed[:1]]


def move_into_repo(state: Path, repo: Path, out: Path) -> None:
    """Take over the record of what builds left, and the user's files that they displaced."""
    old = read_state(state / "leftovers.json", made={}, rebuilt={})
    copies = [state / "displaced" / fingerprint(str(repo))]
    copies.append(state / "aside" / fingerprint(str(repo)) / "files")  # of a killed build
    if not old["made"] and not any(folder.is_dir() for folder in copies):
        return
    record, modules = Leftovers(repo), {new for _, new in old["rebuilt"].values()}
    for name, stamp in list(old["made"].items()):
        if repo in Path(name).parents:
            del old["made"][name]
            if stamp_of(name) == stamp:
                entry = {"sum": checksum(name), "plan": plan_name(out, repo)}
                record.made[Path(name)] = dict(entry, build="", toolchain="")
    for folder in copies:
        for saved in [path for path in folder.rglob("*") if path.is_file()]:
            path = repo / saved.relative_to(folder)
            if str(saved) in modules:
                continue
            if checksum(saved) == checksum(path):
                saved.unlink()
            else:
                record.made.get(path, {})["displaced"] = record.keep(saved, path)
    record.save()
    write_atomic(state / "leftovers.json", json.dumps(old).encode())
