"""Recording which lines the authors wrote and when, and so which behaviour each one gets."""

import contextlib
import datetime
import graphlib
import itertools
import json
import marshal
import os
import re
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from envsolve.index import history
from envsolve.model import others
from envsolve.model.files import unlinked, write_atomic
from envsolve.model.plan import Plan
from envsolve.model.runner import AUTHORS
from envsolve.model.versions import sort_key
from envsolve.probe.restored.authors.lines import hashes

_NO_SOURCE = {"envsolve.json", "conda-meta", "pyvenv.cfg"}  # marks the folder that holds it
_DATA_ENTRIES = 200  # a folder with so many, and no Python file, is data
_MARSHAL = 2  # a version that every Python reads, and that gives the same bytes each time


class _File(msgspec.Struct):
    lines: list[int]  # the hash of each
    days: list[tuple[int, datetime.date]] | None = None  # runs of lines, once git was asked


class _Record(msgspec.Struct):
    """OUT/authors.json. What is written after the first setup is the user's."""

    seen: int
    commit: str = ""  # where the files are those of a commit, and not as they were first seen
    files: dict[str, _File] = {}


class _Change(NamedTuple):
    key: str
    before: datetime.date  # it applies to the lines that were written earlier
    words: list[str]


class Tables(NamedTuple):
    rows: list[Any]
    eras: list[list[str]]  # the entries of behaviours.toml for each kind of line
    record: bytes  # the kind of each line


def tables(
    plan: Plan, folder: Path, restored: bytes, versions: Mapping[str, str], root: str
) -> Tables:
    """`restored` is restored.json: the rows of each repo. `versions` are the environment's.

    `root` is the repo's folder. For a wheel it is the path of a file by which to find that folder,
    and then nothing is written.
    """
    eras: dict[tuple[str, ...], int] = {(): 0}
    files: dict[str, bytes] = {}
    lists = json.loads(b"[" + restored + b"]")
    lists = [[row for row in rows if _is_needed(row, versions)] for rows in lists]
    for (one, place), rows in zip([(plan, folder), *others.each(plan, folder)], lists, strict=True):
        changes = [_change(row) for row in rows if len(row) > 6]
        if not (changes and one.recipe.compat.authors):
            continue
        last_day = one.recipe.compat.authors.date or datetime.date.min
        way = Path(os.path.relpath(one.repo, plan.repo))
        for name, file in _record(one, place, changes, saves=os.path.isabs(root)).files.items():
            numbers = bytearray()
            for count, day in file.days or [(len(file.lines), last_day)]:
                keys = tuple(change.key for change in changes if day < change.before)
                numbers += bytes([eras.setdefault(keys, len(eras))]) * count
            padded = numbers.ljust(len(file.lines), b"\0")[: len(file.lines)]
            files[(way / name).as_posix()] = marshal.dumps((file.lines, bytes(padded)), _MARSHAL)
    used = {key for keys in eras for key in keys}
    kept = _joined([[row[:7] for row in x if len(row) == 6 or row[5] in used] for x in lists])
    record = marshal.dumps((root, files if used else {}), _MARSHAL)
    return Tables(kept, list(map(list, eras)), record)


def _joined(lists: list[list[Any]]) -> list[Any]:
    """Return each row once, and in the order that every list has it in."""
    if len(lists) == 1:
        return lists[0]
    order = graphlib.TopologicalSorter[str]()
    for rows in lists:
        texts = list(dict.fromkeys(map(json.dumps, rows)))
        for number, text in enumerate(texts):
            order.add(text, *texts[number - 1 : number])
    return list(map(json.loads, order.static_order()))


def _is_needed(row: list[Any], installed: Mapping[str, str]) -> bool:
    """A release from before a change does the old thing by itself."""
    version = installed.get(row[7]) if len(row) > 6 else None
    return not version or list(sort_key(version).release) >= row[2][1]


def _change(row: list[Any]) -> _Change:
    words = [word for name in row[3] for word in name.split(".") if word != "__init__"]
    words += (method.split(".")[-2].strip("_") for each in row[6].values() for method in each)
    if any(word.startswith("__") for word in words):
        words = [""]  # an operator may be anywhere
    return _Change(row[5], datetime.date.fromisoformat(row[8]), words)


def _record(plan: Plan, folder: Path, changes: list[_Change], *, saves: bool) -> _Record:
    repo, path = Path(plan.repo), unlinked(folder, AUTHORS)
    record, stored = _Record(seen=int(time.time()) + 1), b""
    with contextlib.suppress(OSError, msgspec.MsgspecError):
        stored = path.read_bytes()
        record = msgspec.json.decode(stored, type=_Record)
    commit, nested = "", [clone.path for clone in plan.recipe.clones]
    if plan.repo_date and not plan.repo_date_basis:
        commit = history.authors_commit(repo, plan.repo_date, record.seen)
    if commit and commit != record.commit:
        record.commit, record.files = commit, dict(_committed(repo, commit))
    elif not record.files:
        record.files = dict(_present(repo, "."))
    if commit:
        nested += (name for name in history.files(repo, commit) if (repo / name).is_dir())
    for name in nested:  # submodules and clones come later, and have no history here
        if not any(file.startswith(f"{name}/") for file in record.files):
            record.files.update(_present(repo, name))
    if commit:
        first_day = history.first_day(repo, commit)
        _date(repo, record, [c for c in changes if first_day < c.before < datetime.date.max])
    if saves and (data := msgspec.json.encode(record)) != stored:
        write_atomic(path, data)
    return record


def _committed(repo: Path, commit: str) -> Iterator[tuple[str, _File]]:
    changed = history.changed_since(repo, commit)
    for name in sorted(name for name in history.files(repo, commit) if name.endswith(".py")):
        with contextlib.suppress(OSError):
            text = history.content(repo, commit, name).encode() if name in changed else None
            yield name, _File(hashes((repo / name).read_bytes() if text is None else text))


def _present(repo: Path, top: str) -> Iterator[tuple[str, _File]]:
    for folder, children, names in os.walk(repo / top):
        sources = [name for name in names if name.endswith(".py")]
        is_apart = Path(folder) != repo / top and _NO_SOURCE.intersection((*children, *names))
        is_data = not sources and len(children) + len(names) > _DATA_ENTRIES
        skipped = is_apart or is_data
        children[:] = [c for c in children if not (skipped or c[0] == "." or "-packages" in c)]
        for name in () if is_apart else sources:
            path = Path(folder, name)
            with contextlib.suppress(OSError):
                if path.is_file():
                    yield path.relative_to(repo).as_posix(), _File(hashes(path.read_bytes()))


def _date(repo: Path, record: _Record, changes: list[_Change]) -> None:
    """Ask git about each file that names one of these, which the history spans."""
    words = {word for change in changes for word in change.words}
    pattern = re.compile("|".join(map(re.escape, words)).encode())

    def date(name: str) -> None:
        with contextlib.suppress(OSError):
            if pattern.search((repo / name).read_bytes()):
                days = itertools.groupby(history.line_days(repo, record.commit, name))
                record.files[name].days = [(len(list(lines)), day) for day, lines in days]

    undated = [name for name, file in record.files.items() if words and file.days is None]
    with ThreadPoolExecutor() as pool:
        list(pool.map(date, undated))
