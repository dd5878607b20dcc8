"""The CPU time of each command and of the Python API, on real repos.

    python -m benchmarks.speed.repos WORK commands REPO...
    python -m benchmarks.speed.repos WORK copies REPO...

`commands` first installs each repo where it lies, so give it clones that you have read. `copies`
only plans: for the repo, and for the repo with nine copies of itself inside.
"""

import argparse
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed import resolving
from benchmarks.speed.bench import FLAGS, ROOT, Bench, Command, Figure

_LOG = ROOT / "tests/diagnosis/logs/nvcc-too-old.log"
_CALLS = {
    "scan": "scan(repo)",
    "resolve": "resolve(repo, gpu='RTX 3090', sources='pypi,conda-forge')",
    "read_plan": "read_plan(repo)",
}


def _commands(bench: Bench, repo: Path) -> dict[str, Command]:
    lines: dict[str, Command] = {
        "`install`, with nothing to do": ["install", repo, "--no-try", "--retries", "0"],
        "`resolve --dry-run`": ["resolve", repo, "--dry-run"],
        "`status`": ["status", repo],
        "`matrix`": ["matrix", repo],
        "`doctor`": ["doctor", repo],
        "`diagnose --repo`": ["diagnose", _LOG, "--repo", repo],
        "`verify`": ["verify", repo],
        "`--help`": ["--help"],
    }
    found: dict[str, Command] = {name: [bench.envsolve, *words] for name, words in lines.items()}
    for name, call in _CALLS.items():
        code = f"import sys, envsolve; repo = sys.argv[1]; envsolve.{call}"
        found[f"`envsolve.{name}`"] = [bench.envsolve.with_name("python"), "-c", code, repo]
    return found


def commands(bench: Bench, repos: list[Path]) -> Iterator[object]:
    for repo in repos:
        bench.run([bench.envsolve, "install", repo, *FLAGS, "--no-try", "--retries", "0"])
    yield f"| Command | {' | '.join(repo.name for repo in repos)} |\n{'|---' * (len(repos) + 1)}|"
    columns = [_commands(bench, repo) for repo in repos]
    for name in columns[0]:
        # `doctor` exits with 1 where it finds a fault, such as that there is no GPU.
        codes = (0, 1) if name == "`doctor`" else (0,)
        times = (bench.run(column[name], codes=codes).cpu for column in columns)
        yield f"| {name} | {' | '.join(f'{seconds:.2f} s' for seconds in times)} |"
    yield ""
    for repo in repos:
        yield from resolving.entering(bench, repo)


def copies(bench: Bench, repos: list[Path]) -> Iterator[object]:
    ignored = shutil.ignore_patterns(".git", ".envsolve*")
    for repo in repos:
        one, ten = bench.work / "one", bench.work / "ten"
        for place in (one, ten, *(ten / f"copy{number}" for number in range(9))):
            shutil.rmtree(place, ignore_errors=True)
            shutil.copytree(repo, place, symlinks=True, ignore=ignored)
        plan: Command = [bench.envsolve, "resolve", *FLAGS, "--dry-run"]
        big, small = (bench.run([*plan, place]).cpu for place in (ten, one))
        yield Figure(f"`resolve`, {repo.name} ten times over", "s", big, "once", small, 10)
        for place in (one, ten):
            shutil.rmtree(place)


def main() -> None:
    parts = {"commands": commands, "copies": copies}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("part", choices=parts)
    parser.add_argument("repo", nargs="+", type=Path)
    args = parser.parse_args()
    for line in parts[args.part](Bench(args.work.resolve()), [r.resolve() for r in args.repo]):
        print(line, flush=True)


if __name__ == "__main__":
    main()
