"""Show how the plans of two commits differ, over a folder of repos.

    python -m benchmarks.plans OLD NEW FOLDER

OLD and NEW are commits of this checkout, or folders that hold envsolve: `.` is the working tree.
The exit code is 0 if the plans are the same, 1 if they differ, and 2 if they cannot be compared.
"""

import argparse
import io
import json
import multiprocessing
import re
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import msgspec

CHECKOUT = Path(__file__).resolve().parents[1]
TARGETS = {
    "3090": ("RTX 3090", "linux-64"),
    "H100": ("H100", "linux-64"),
    "5090": ("RTX 5090", "linux-64"),
    "win-64": ("RTX 3090", "win-64"),
}
GLIBC = "2.35"
# These repeat other keys or the flags, or hash envsolve's private structures.
UNCOMPARED = {"flags", "reasons", "repo", "request", "scanned"}
EMPTY: tuple[object, ...] = (None, "", [], {})

Facts = dict[str, list[str]]  # the lines under each dotted key
Outcomes = dict[tuple[str, str], Facts]  # by repo and target


class Difference(NamedTuple):
    key: str
    change: str  # "- a lost line", "+ a gained line", or "~" and what else changed


def facts_of(value: Mapping[str, object], prefix: str = "") -> Facts:
    """Flatten JSON to lines. What is empty is left out, so an unused new field changes nothing."""
    facts: Facts = {}
    for name, item in value.items():
        if isinstance(item, dict):
            facts |= facts_of(item, f"{prefix}{name}.")
        elif item not in EMPTY:
            items = item if isinstance(item, list) else [item]
            facts[prefix + name] = [_line(one) for one in items]
    return facts


def _line(value: object) -> str:
    if isinstance(value, str):
        return value.replace("\n", "\\n")
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    fields = []
    for name, item in sorted(value.items(), key=lambda field: field[0] != "path"):
        if isinstance(item, dict):
            fields.append(f"{name}=({_line(item)})")
        elif item is not False and item not in EMPTY:
            fields.append(f"{name}={_line(item)}")
    return " ".join(fields)


def _failure(error: Exception) -> Facts:
    import envsolve

    if isinstance(error, envsolve.NoSolution):
        return {
            "outcome": ["refusal"],
            "conflict": [*error.conflict],
            "ways_out": [*error.ways_out],
        }
    if isinstance(error, envsolve.EnvsolveError):
        return {"outcome": ["error"], "error": [str(error), error.hint]}
    return {"outcome": ["crash"], "error": [f"{type(error).__name__}: {error}"]}


def _plan_repos(tree: Path, repos: list[Path]) -> Outcomes:
    """Plan with the envsolve in `tree`, by its public API. This needs a process of its own."""
    sys.path.insert(0, str(tree))
    import envsolve

    if not Path(envsolve.__file__).is_relative_to(tree):
        raise ImportError(f"it imported {envsolve.__file__}")
    scan, resolve = envsolve.scan, envsolve.resolve  # a failed import is no repo's crash
    outcomes: Outcomes = {}
    for number, repo in enumerate(repos, 1):
        print(f"  {number}/{len(repos)} {repo.name}", file=sys.stderr)
        try:
            project = scan(repo)
        except Exception as error:
            outcomes |= {(repo.name, target): _failure(error) for target in TARGETS}
            continue
        for target, (gpu, platform) in TARGETS.items():
            glibc = GLIBC if platform == "linux-64" else None
            try:
                plan = resolve(project, gpu=gpu, platform=platform, glibc=glibc)
            except Exception as error:
                outcomes[repo.name, target] = _failure(error)
                continue
            fields = msgspec.json.decode(msgspec.json.encode(plan, order="deterministic"))
            compared = {key: fields[key] for key in fields if key not in UNCOMPARED}
            outcomes[repo.name, target] = {"outcome": ["plan"]} | facts_of(compared)
    return outcomes


def outcomes_of(version: str, repos: list[Path]) -> Outcomes:
    """What a commit of this checkout, or a folder that holds envsolve, makes of each repo."""
    print(f"Planning with {version}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(version).resolve()
        if not (tree / "envsolve" / "__init__.py").is_file():
            tree = Path(scratch).resolve()
            command = ["git", "archive", "--format=zip", "--end-of-options", version]
            archive = subprocess.check_output(command, cwd=CHECKOUT)
            zipfile.ZipFile(io.BytesIO(archive)).extractall(tree)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(_plan_repos, tree, repos).result()


def _adds_fields(old: str, new: str) -> bool:
    return re.match(re.escape(old) + r" \w+=", new) is not None


def differences(old: Facts, new: Facts) -> Iterator[Difference]:
    """The lines lost and gained. Where a plan meets a failure, only the failure is spelt out."""
    keys = old.keys() | new.keys()
    if old["outcome"] != new["outcome"]:
        keys &= {"outcome", "conflict", "ways_out", "error"}
    for key in sorted(keys):
        before, after = Counter(old.get(key, [])), Counter(new.get(key, []))
        lost, gained = list((before - after).elements()), list((after - before).elements())
        for line in lost:
            if longer := next((one for one in gained if _adds_fields(line, one)), None):
                gained.remove(longer)
                yield Difference(key, f"~ {line.split()[0]} gains{longer.removeprefix(line)}")
            else:
                yield Difference(key, f"- {line}")
        for line in gained:
            yield Difference(key, f"+ {line}")
        if before == after and old.get(key) != new.get(key):
            yield Difference(key, "~ another order")


def report(old: Outcomes, new: Outcomes) -> Iterator[str]:
    """Totals and crashes, the count of repos for each key, then each repo's differences."""
    by_repo: dict[str, dict[Difference, list[str]]] = defaultdict(lambda: defaultdict(list))
    by_key: dict[str, set[str]] = defaultdict(set)
    for repo, target in old:
        for difference in dict.fromkeys(differences(old[repo, target], new[repo, target])):
            by_repo[repo][difference].append(target)
            by_key[difference.key].add(repo)
    for side, outcomes in (("old", old), ("new", new)):
        counts = Counter(facts["outcome"][0] for facts in outcomes.values())
        yield f"{side}: " + ", ".join(f"{kind} {count}" for kind, count in sorted(counts.items()))
        for (repo, target), facts in outcomes.items():
            if facts["outcome"] == ["crash"]:
                yield f"  {repo} [{target}] crashes: {facts['error'][0]}"
    yield f"{len(by_repo)} of {len(old) // len(TARGETS)} repos differ"
    for key in sorted(by_key, key=lambda key: (-len(by_key[key]), key)):
        yield f"{len(by_key[key]):5}  {key}"
    for repo, found in by_repo.items():
        yield f"\n{repo}"
        for difference in sorted(found, key=lambda one: one.key):
            targets = found[difference]
            where = "" if len(targets) == len(TARGETS) else f"  [{' '.join(targets)}]"
            yield f"  {difference.key} {difference.change}{where}"


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("old")
    parser.add_argument("new")
    parser.add_argument("folder", type=Path, help="each folder in it is a repo")
    options = parser.parse_args(arguments)
    folders = sorted(options.folder.resolve().glob("[!.]*"))
    repos = [path for path in folders if path.is_dir()]
    if not repos:
        parser.error(f"{options.folder} holds no repos")
    sides = []
    for version in (options.old, options.new):
        try:
            sides.append(outcomes_of(version, repos))
        except Exception as error:  # left alone, it would exit with the code for a difference
            parser.error(f"cannot plan with {version}: {type(error).__name__}: {error}")
    old, new = sides
    print("\n".join(report(old, new)))
    return 0 if old == new else 1


if __name__ == "__main__":
    sys.exit(main())
