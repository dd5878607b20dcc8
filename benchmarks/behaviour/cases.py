"""Reading a file of cases, and running it on a Python."""

import ast
import itertools
import json
import math
import os
import re
import subprocess
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).with_name("cases")
PROBES = Path(__file__).parents[1] / "probe"
ERROR = "error: "
_NUMBER = re.compile(r"(-?\d+\.\d*(?:e[-+]?\d+)?|-?\d+e[-+]?\d+)")


class Cases(NamedTuple):
    shared: str
    cases: Sequence[str]

    def script(self) -> str:
        """A module with a function for each case."""
        functions = []
        for number, case in enumerate(self.cases):
            *statements, last = (ast.get_source_segment(case, n) for n in ast.parse(case).body)
            body = "\n".join(map(str, (*statements, f"return ({last})")))
            functions.append(f"def case_{number}():\n{textwrap.indent(body, '    ')}\n")
        return "\n".join((self.shared, *functions))


def groups() -> list[str]:
    return sorted(f"{path.parent.name}/{path.stem}" for path in FOLDER.glob("*/*.txt"))


def read(group: str) -> Cases:
    shared, _, body = (FOLDER / f"{group}.txt").read_text().partition("\n---\n")
    written = re.findall(r"(?m)^[^#\s].*(?:\n .*)*", body)
    # The lines below the first are indented by two spaces more than Python wants them.
    found = (case for text in written for case in _expanded(text.replace("\n  ", "\n")))
    return Cases(shared, list(dict.fromkeys(found)))


def _expanded(text: str) -> Iterator[str]:
    parts = re.split(r"<<(.+?)>>", text)
    choices = [part.split("|") if n % 2 else [part] for n, part in enumerate(parts)]
    return map("".join, itertools.product(*choices))


def run(python: Path, cases: Cases, folder: Path, site: Path | None = None) -> dict[str, str]:
    """Return each case's result. `folder` holds their script, as train.py."""
    answers = folder / "answers"
    answers.write_text("")
    env = os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore"}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process compiles torch
    results: list[str] = []
    while len(results) < len(cases.cases):
        command = [
            str(python),
            str(PROBES / "run_cases.py"),
            str(site or ""),
            str(len(results)),
        ]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        if done.returncode > 0:
            raise SystemExit(f"{python} cannot run the cases:\n{done.stderr}")
        if done.returncode < 0:
            with answers.open("a") as file:
                print(json.dumps(f"{ERROR}signal {-done.returncode}"), file=file)
        results = list(map(json.loads, answers.read_text().splitlines()))
    return dict(zip(cases.cases, results, strict=True))


def same(one: str, other: str) -> bool:
    """Whether two results agree, but for last digits and the words of an error."""
    if one.startswith(ERROR) or other.startswith(ERROR):
        return one.startswith(ERROR) and other.startswith(ERROR)
    left, right = _NUMBER.split(one), _NUMBER.split(other)
    numbers = zip(map(float, left[1::2]), map(float, right[1::2]), strict=True)
    return left[::2] == right[::2] and all(
        math.isclose(a, b, rel_tol=2e-4, abs_tol=2e-6) for a, b in numbers
    )
