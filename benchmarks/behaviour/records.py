"""What each release gave, on record."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.behaviour import cases, stacks

FOLDER = Path(__file__).parents[2] / "tests/fixtures/behaviour"


class Record(msgspec.Struct):
    stacks: dict[str, list[str]]  # each release, oldest first, with its requirements
    ran: int
    # Of each case in which releases differ: a result, by the first release that gave it.
    results: dict[str, dict[str, str]]

    def result(self, case: str, release: str) -> str:
        releases = list(self.stacks)
        since = (r for r in releases[releases.index(release) :: -1] if r in self.results[case])
        return self.results[case][next(since)]


class Difference(NamedTuple):
    release: str
    case: str
    old: str
    new: str


def load(group: str) -> Record:
    return msgspec.json.decode((FOLDER / f"{group}.json").read_bytes(), type=Record)


def record(group: str, folder: Path) -> None:
    subject, written = group.partition("/")[0], cases.read(group)
    pins, results = {}, {case: dict[str, str]() for case in written.cases}
    for release, python in stacks.stacks(subject, folder):
        pins[release] = stacks.pins(subject, python)
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "train.py").write_text(written.script())
            for case, result in cases.run(python, written, Path(scratch)).items():
                earlier = list(results[case].values())
                if not earlier or not cases.same(earlier[-1], result):
                    results[case][release] = result
    for case, found in results.items():
        if len(found) == 1 and "NameError" in str(found):
            print(f"no release can run {case}: {found}")
    # A call that was only ever added is no change to old code.
    changed = {c: r for c, r in results.items() if not _all_errors(list(r.values())[:-1])}
    path = FOLDER / f"{group}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = ",\n".join(f"{json.dumps(case)}: {json.dumps(r)}" for case, r in changed.items())
    head = f'"stacks": {json.dumps(pins)},\n"ran": {len(results)}'
    path.write_text(f'{{{head},\n"results": {{\n{lines}\n}}}}\n')


def _all_errors(results: list[str]) -> bool:
    return all(result.startswith(cases.ERROR) for result in results)


def changes(group: str) -> Iterator[Difference]:
    """Yield what each release changed for code that ran on the one before."""
    found = load(group)
    for before, release in zip(found.stacks, list(found.stacks)[1:], strict=False):
        for case, results in found.results.items():
            old = found.result(case, before)
            if release in results and not old.startswith(cases.ERROR):
                yield Difference(release, case, old, results[release])
