"""Running the recorded cases on today's stack, as the code of a repo that pins an old release."""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import envsolve
from benchmarks.behaviour import cases, records, stacks
from benchmarks.behaviour.records import Difference
from envsolve.kb import Knowledge
from envsolve.model.versions import minor, parse
from envsolve.setup import restoring
from envsolve.solver.compat import restored_json

_IMPORTS = (
    "import math, numpy, numpy as np, torch, torch.nn.functional as F\nfrom torch import nn\n"
)


def restore(repo: Path, site: Path) -> None:
    """Put into `site` what setup puts into the environment of that repo."""
    plan = envsolve.resolve(repo, gpu="RTX 5090")
    restoring.install(plan, site.parent, site, restored_json(plan.recipe.compat, Knowledge()), {})


def check(group: str, python: Path, releases: Sequence[str] = ()) -> Iterator[Difference]:
    """Yield each case that ran on an old release, and now stops or gives something else."""
    record, shared = records.load(group), cases.read(group).shared
    own = stacks.pins(group.partition("/")[0], python)[0].partition("==")[2]
    for release in [r for r in releases or record.stacks if parse(r) < parse(minor(own))]:
        expected = {case: record.result(case, release) for case in record.results}
        yield from _compare(release, record.stacks[release], shared, expected, python)


def check_examples(old: Path, python: Path) -> Iterator[Difference]:
    """The same for the examples and tests in the wheel of the torch that `old` has."""
    script = cases.PROBES / "examples.py"
    written = cases.Cases(_IMPORTS, json.loads(subprocess.check_output([old, "-Wignore", script])))
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "train.py").write_text(written.script())
        expected = cases.run(old, written, Path(scratch))
    pins = stacks.pins("torch", old)
    print(sum(not result.startswith(cases.ERROR) for result in expected.values()), "calls ran")
    yield from _compare(pins[0].partition("==")[2], pins, _IMPORTS, expected, python)


def _compare(
    release: str, pins: list[str], shared: str, expected: dict[str, str], python: Path
) -> Iterator[Difference]:
    legal = [case for case, result in expected.items() if not result.startswith(cases.ERROR)]
    written = cases.Cases(shared, legal)
    with tempfile.TemporaryDirectory() as scratch:
        repo, site = Path(scratch, "repo"), Path(scratch, "site-packages")
        repo.mkdir()
        (repo / "train.py").write_text(written.script())
        (repo / "requirements.txt").write_text("\n".join(pins))
        restore(repo, site)
        results = cases.run(python, written, repo, site)
    for case, result in results.items():
        if not any(cases.same(expected[case], r) for r in (result, _as_bytes(result))):
            yield Difference(release, case, expected[case], result)


def _as_bytes(result: str) -> str:
    """A mask stays boolean until an old line uses it, and no such line reads the result."""

    def converted(mask: re.Match[str]) -> str:
        return "uint8" + mask[1].replace("True", "1").replace("False", "0")

    return re.sub(r"(?<!\.)bool(\[[^]]*\] \[[^]]*\])", converted, result)
