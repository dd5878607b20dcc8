"""The start check: whether each entry starts."""

import json
import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
from msgspec.structs import replace

from envsolve.model import events
from envsolve.model.errors import EnvsolveError
from envsolve.model.failures import Failure
from envsolve.model.project.reach import Start
from envsolve.model.values import Value
from envsolve.probe import jit_locks, lacking, products
from envsolve.setup import asked, probing
from envsolve.setup.context import Setup

_LIMIT = "ENVSOLVE_START_TIMEOUT"
_MAX_MODULES = 100
_NO_MODULE = re.compile(
    r"(^|/)(tests?/|docs?/|examples?/|build/|third_?party/|test_|conftest|__main__|versioneer)"
    r"|setup[^/]*\.py$|[^\w/.]"
)


class StartResult(Value, frozen=True):
    entry: str = ""  # empty for the repo's modules, which are imported where the plan has no entry
    problems: tuple[Failure, ...] = ()
    reached: str = ""  # how far it got, in words
    modules: int = 0  # how many were imported, for want of a script


def try_entries(setup: Setup, *, untried: bool = False) -> list[StartResult]:
    """The first has a Python to itself. The others share torch's import, where there is fork."""
    starts, limit = _starts(setup), time_limit(setup, _LIMIT)
    # The probe takes a package's __init__.py for a library, which it only imports.
    packages = {f"{name}/__init__.py": (name, module) for name, module in asked.modules(setup)}
    starts += [(Start(entry=file, module=module), []) for file, (_, module) in packages.items()]
    if untried:
        why = Failure(kind="error", detail="not tried, as that would compile", excused="no-build")
        return [StartResult(start.entry, (why,)) for start, _ in starts]

    def launch(batch: list[Path]) -> None:
        events.detail(f"starting {entries[batch[0]] or 'the modules'}")
        with batch[0].with_suffix(".log").open("wb") as log:
            probing.run_confined(setup, "start", [setup.repo, limit, *batch], log, [folder])

    workers = max(2, min(4, (os.cpu_count() or 1) // 2))
    jit = setup.variables.get("TORCH_EXTENSIONS_DIR")
    with tempfile.TemporaryDirectory() as folder, jit_locks.released(jit):
        entries = {}
        for number, (start, modules) in enumerate(starts):
            file = Path(folder, f"{number}.json")
            file.write_text(json.dumps(probing.described(setup, start) | {"modules": modules}))
            entries[file] = start.entry
        files = list(entries)
        shares = len(files) if setup.windows else workers - 1
        batches = [files[:1], *(files[1 + n :: shares] for n in range(shares))]
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(launch, filter(None, batches)))
        results = [_result(entry, file, limit) for file, entry in entries.items()]
    return [_of_package(r, packages[r.entry][0]) if r.entry in packages else r for r in results]


def _of_package(result: StartResult, name: str) -> StartResult:
    """A package has no inputs to lack, so any error but the lack of a GPU is a fault."""
    problems = [found for found in result.problems if found.fatal or found.importer]
    stop = result.reached.partition("without its inputs stops at ")[2]
    if stop and not any(found.fatal for found in problems):
        problems.append(Failure(kind="error", detail=stop, importer=name))
    return replace(result, entry=asked.LABEL + name, problems=tuple(problems))


def _starts(setup: Setup) -> list[tuple[Start, list[str]]]:
    """Each start, with the modules to import for a library, or for a repo that has no entry."""
    if not setup.has_repo:
        return []
    starts = setup.recipe.starts or (Start(entry=""),)
    if all(start.entry in setup.plan.entries for start in starts):
        return [(start, []) for start in starts]
    paths = (file.relative_to(setup.repo).as_posix() for file in products.sources(setup.repo))
    paths = (path for path in paths if path.endswith(".py") and not _NO_MODULE.search(path))
    absent = tuple(f"{item.name}/" for item in setup.plan.left_out)
    modules = [path for path in paths if not f"{path}/".startswith(absent)]
    offered = []
    for start in starts:
        folder = start.entry[: -len("__init__.py")]
        own = [path for path in modules if path.startswith(folder) and path != start.entry]
        if own or start.entry:
            offered.append((start, own[:_MAX_MODULES]))
    return offered


def time_limit(setup: Setup, variable: str) -> float:
    text = setup.variables.get(variable) or "120"
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < 1e6:
        raise EnvsolveError(f"{variable}={text} is not a number of seconds.")
    return float(text)


def _result(entry: str, file: Path, limit: float) -> StartResult:
    def read(suffix: str) -> str:
        path = file.with_suffix(suffix)
        return path.read_bytes().decode(errors="replace") if path.exists() else ""

    answer, stuck, log = read(".answer"), read(".stuck"), read(".log").strip()
    # An error's text may hold lone surrogates, which no report could be written with.
    text = json.dumps(json.loads(answer or "{}"), ensure_ascii=False).encode(errors="replace")
    result = replace(msgspec.json.decode(text, type=StartResult), entry=entry)
    if stuck:
        detail = f"an import stood still for {limit:g} s; {_LIMIT} sets that limit"
        why = Failure(kind="timeout", detail=detail, traceback=stuck[-8000:], fatal=not answer)
        return replace(result, problems=(*result.problems, why))
    if answer:
        return result
    if lacks := lacking.wanted_in_log(log[-8000:]):
        return StartResult(entry, (), f"it starts, as far as it goes without {lacks}")
    lines = [line for line in log.splitlines() if "Fatal Python error" in line] or log.splitlines()
    detail = ": ".join(["Python crashed", *lines[-1:]])[:500]
    return StartResult(entry, (Failure(kind="error", detail=detail, traceback=log[-8000:]),))
