"""Use each library of uses.toml on the stack that envsolve plans for a repo of each date.

    python -m benchmarks.pairs FOLDER
    python -m benchmarks.pairs FOLDER --only pytorch-lightning==1.5.6 --dates 2024-01-01

It runs on the CPU, needs each planned Python on PATH, and takes torch from PyPI. What passed with
the same versions is not run again. FOLDER/logs holds each failure's versions and output.
"""

import argparse
import datetime
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import msgspec

import envsolve
from benchmarks.pairs.stacks import Stack, environment, resolved
from envsolve.locking.uv_errors import UvError
from envsolve.model.plan import Plan
from envsolve.model.requirements import name_of

HERE = Path(__file__).parent
HEAD = "import os\nimport numpy as np\nimport torch\n"
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "WANDB_MODE": "disabled",
    "WANDB_ERROR_REPORTING": "false",
    "MPLBACKEND": "agg",
}


class Use(msgspec.Struct):
    code: str
    since: datetime.date = datetime.date.min


class Case(NamedTuple):
    date: datetime.date
    lines: list[str]  # its requirements.txt
    scripts: dict[str, str]  # by library


def cases(dates: list[datetime.date], only: list[str]) -> list[Case]:
    """`only` names groups, libraries, and further lines for requirements.txt."""
    groups = msgspec.toml.decode((HERE / "uses.toml").read_text(), type=dict[str, dict[str, Use]])
    named, found = set(map(name_of, only)), []
    for group, uses in groups.items():
        chosen = [name for name in uses if not only or named & {group, name}]
        for date in dates:
            if scripts := {n: HEAD + uses[n].code for n in chosen if uses[n].since <= date}:
                lines = ["torch", "torchvision", *scripts, *(x for x in only if x not in groups)]
                found.append(Case(date, lines, scripts))
    return found


def planned(case: Case, repo: Path, flags: argparse.Namespace) -> Plan:
    shutil.rmtree(repo, ignore_errors=True)
    repo.mkdir(parents=True)
    (repo / "requirements.txt").write_text("\n".join(case.lines))
    entries = [f"use-{name}.py" for name in case.scripts]
    for entry, code in zip(entries, case.scripts.values(), strict=True):
        (repo / entry).write_text(code)
    chosen = {"gpu": flags.gpu, "python": flags.python, "torch": flags.torch, "entry": entries}
    return envsolve.resolve(repo, as_of=case.date, sources="pypi,conda-forge", **chosen)


def failures(case: Case, plan: Plan, stack: Stack, folder: Path) -> dict[str, str]:
    """Return the output of each script that fails."""
    marks = {}
    for name, code in case.scripts.items():
        key = hashlib.sha256(f"{plan.python} {stack.versions} {code}".encode()).hexdigest()
        if not (folder / "passed" / key).exists():
            marks[name] = folder / "passed" / key
    if not marks:
        return {}
    scripts = [f"{plan.repo}/use-{name}.py" for name in marks]
    command = [environment(plan, stack, folder), HERE / "forks.py", *scripts]
    env = os.environ | OFFLINE | {"HF_HOME": f"{plan.repo}/hf", "PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)
    if done.returncode:
        return dict.fromkeys(marks, done.stderr)
    failed = {}
    for name, script, status in zip(marks, scripts, done.stdout.split(), strict=True):
        if status == "0":
            marks[name].touch()
        else:
            failed[name] = f"status {status}\n" + Path(f"{script}.log").read_text(errors="replace")
    return failed


def sweep(case: Case, folder: Path, flags: argparse.Namespace) -> int:
    """Print a line for each library, and return how many failed."""
    plan, stack = planned(case, folder / "repo", flags), Stack({})
    try:
        stack = resolved(plan)
        failed = failures(case, plan, stack, folder)
    except (UvError, subprocess.CalledProcessError) as error:
        failed = dict.fromkeys(case.scripts, f"It does not install: {error}")
    toolchain = f"{case.date} py{plan.python} torch-{plan.toolchain.torch}"
    for name in case.scripts:
        label = f"{toolchain} {name}-{stack.versions.get(name)}"
        if name in failed:
            (folder / "logs" / label.replace(" ", "_")).write_text(f"{stack}\n{failed[name]}")
        print(label, failed.get(name, "ok").strip().splitlines()[-1][:200], flush=True)
    return len(failed)


def main() -> int:
    today = datetime.date.today()
    days = [
        datetime.date(year, month, 1) for year in range(2019, today.year + 1) for month in (1, 7)
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gpu", default="RTX 5090")
    parser.add_argument("--python")
    parser.add_argument("--torch")
    parser.add_argument("--only", nargs="+", default=[])
    parser.add_argument("--dates", nargs="+", type=datetime.date.fromisoformat)
    flags = parser.parse_args()
    for name in ("logs", "passed"):
        (flags.folder / name).mkdir(parents=True, exist_ok=True)
    chosen = cases(flags.dates or [day for day in days if day <= today], flags.only)
    failed = sum(sweep(case, flags.folder.resolve(), flags) for case in chosen)
    print(f"{failed} of {sum(len(case.scripts) for case in chosen)} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
