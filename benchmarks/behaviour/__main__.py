"""The commands that __init__.py lists. Without a file's name, each takes them all."""

import sys
from collections.abc import Iterable
from pathlib import Path

from benchmarks import behaviour
from benchmarks.behaviour import cases, checking, cost, records, signatures


def _show(group: str, differences: Iterable[records.Difference]) -> None:
    """Print a case once for each pair of results, with the releases that give that pair."""
    releases: dict[tuple[str, str, str], list[str]] = {}
    for release, case, old, new in differences:
        releases.setdefault((case, old, new), []).append(release)
    for (case, old, new), found in releases.items():
        print(f"{'-'.join(dict.fromkeys((found[0], found[-1])))}  {case}\n    {old}\n    {new}")
    print(f"{group}: {len(releases)} differences")


def main(words: list[str]) -> None:
    match words:
        case ["record", folder, *groups]:
            for group in groups or cases.groups():
                records.record(group, Path(folder).absolute())
        case ["changes", *groups]:
            for group in groups or cases.groups():
                _show(group, records.changes(group))
        case ["check", python, *names]:
            releases = [name for name in names if "/" not in name]
            for group in [name for name in names if "/" in name] or cases.groups():
                _show(group, checking.check(group, Path(python).absolute(), releases))
        case ["examples", old, python]:
            _show(old, checking.check_examples(Path(old).absolute(), Path(python).absolute()))
        case ["signatures", folder, subject]:
            print(*signatures.changes(subject, Path(folder).absolute()), sep="\n")
        case ["cost", python, "cpu" | "cuda" as device]:
            print(*cost.measure(Path(python).absolute(), device), sep="\n")
        case _:
            raise SystemExit(behaviour.__doc__)


main(sys.argv[1:])
