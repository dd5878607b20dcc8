"""envsolve's time, memory, disk and download, each beside its peer's in the same run.

    python -m benchmarks.speed WORK [start] [run] [scale] [lock] [second] [download]

It needs micromamba, and installs this checkout, conda and conda-lock under WORK. Exits 1 if a
target is missed.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.speed import environments, resolving
from benchmarks.speed.bench import Bench

PARTS = {
    "start": resolving.start,
    "run": resolving.run,
    "scale": resolving.scale,
    "lock": environments.lock,
    "second": environments.second,
    "download": environments.download,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("part", nargs="*")
    args = parser.parse_args()
    if unknown := set(args.part) - PARTS.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    bench, missed = Bench(args.work), False
    print("| Measure | envsolve | Against | Ratio | At most |", "|---" * 5 + "|", sep="\n")
    for name in args.part or PARTS:
        for figure in PARTS[name](bench):
            print(figure, flush=True)
            missed |= figure.ours > figure.most * figure.theirs
    sys.exit(missed)


main()
