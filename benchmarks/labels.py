"""Score the scanner against labelled repos: python benchmarks/labels.py LABELS.json CHECKOUTS

CHECKOUTS holds one folder a repo, named `owner+name`. LABELS.json is a list of objects with `repo`
(`owner/name`), `builds_cuda`, `python_stated`, `torch_stated`, `cuda_stated`, `compiled_deps`, and
`extensions` and `hazards` as lists of `kind` and `file`. Packages and kinds of hazard that occur in
no label are not judged.
"""

import argparse
import json
from collections import Counter
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet

from envsolve.model.project import Project
from envsolve.scanning import scan

Facts = dict[str, set[str]]
STATED = ("python", "torch", "cuda")


def meaning(spec: str | None) -> set[str]:
    """The same for two spellings of one range. A local version (+cu110) is no part of it."""
    clauses = SpecifierSet(spec.partition("+")[0]) if spec else ()
    return {",".join(sorted(map(str, clauses))) or "not stated"}


def labelled(label: dict[str, Any]) -> Facts:
    return {
        "builds_cuda": {str(label["builds_cuda"])},
        "extensions": {f"{e['kind']} {e['file']}" for e in label["extensions"]},
        **{name: meaning(label[f"{name}_stated"]) for name in STATED},
        "compiled_deps": set(label["compiled_deps"]),
        "hazards": {f"{h['kind']} {h['file']}" for h in label["hazards"]},
    }


def scanned(project: Project, compiled: set[str], hazards: set[str]) -> Facts:
    """Only packages and kinds of hazard that occur in some label can be judged."""
    needs, builds = project.needs, project.builds
    names = {r.name for r in needs.requirements}
    names |= {path.rpartition("/")[2] for path in (p.path for p in needs.local_packages)}
    return {
        "builds_cuda": {str(project.builds_cuda)},
        "extensions": {f"{e.kind} {e.file}" for e in builds.extensions},
        **{name: meaning(s.spec if (s := needs.stated(name)) else None) for name in STATED},
        "compiled_deps": names & compiled,
        "hazards": {f"{h.kind} {h.file}" for h in builds.hazards if h.kind in hazards},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("checkouts", type=Path)
    arguments = parser.parse_args()
    labels = json.loads(arguments.labels.read_bytes())
    compiled = {name for label in labels for name in label["compiled_deps"]}
    hazards = {hazard["kind"] for label in labels for hazard in label["hazards"]}
    unjudged: Counter[str] = Counter()
    counts: dict[str, Counter[str]] = {}
    for label in labels:
        project = scan(arguments.checkouts / label["repo"].replace("/", "+"))
        found = scanned(project, compiled, hazards)
        unjudged.update(h.kind for h in project.builds.hazards if h.kind not in hazards)
        for kind, expected in labelled(label).items():
            missed, false = expected - found[kind], found[kind] - expected
            counts.setdefault(kind, Counter()).update(
                right=len(expected & found[kind]), missed=len(missed), false=len(false)
            )
            if missed or false:
                print(f"{label['repo']} {kind}: missed {sorted(missed)}, false {sorted(false)}")
    counts["all"] = sum(counts.values(), Counter())
    print(f"\n{'kind':15}right missed  false  score")
    for kind, count in counts.items():
        score = count["right"] / max(count.total(), 1)
        print(f"{kind:15}{count['right']:5}{count['missed']:7}{count['false']:7}{score:7.1%}")
    print(f"\nnot judged, as no label has their kind: {dict(unjudged)}")


if __name__ == "__main__":
    main()
