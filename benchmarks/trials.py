"""`python -m benchmarks.trials REPO... [-- FLAG...]` runs `envsolve try` in installed repos.

A repo counts as its first command does, which is the one that trains. The machine must be idle.
"""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path


def _cpu_seconds() -> float:
    """Those of the whole machine, as the processes that a trial ends are nobody's children."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def main(repos: list[str], flags: list[str]) -> None:
    seconds, far = [], 0
    for repo in repos:
        before = _cpu_seconds()
        command = [sys.executable, "-m", "envsolve", "try", "--json", *flags]
        said = json.loads(subprocess.run(command, cwd=repo, capture_output=True).stdout or "{}")
        seconds.append(_cpu_seconds() - before)
        trials = said.get("trials", [])
        far += any(trial["reached"] in ("step", "end") for trial in trials[:1])
        print(f"{Path(repo).name}: {seconds[-1]:.0f} CPU seconds {said.get('error', '')}")
        for trial in trials:
            print(f"  {trial['outcome']} at {trial['reached']}: {trial['command'][:70]}")
            detail = (trial["comparison"] or trial)["detail"]
            print(f"    {detail[:330]}\n" if detail else "", end="", flush=True)
    median = statistics.median(seconds)
    print(f"{far} of {len(repos)} reach step or end; the median is {median:.0f} CPU seconds")


if __name__ == "__main__":
    words = [*sys.argv[1:], "--"]
    main(words[: words.index("--")], words[words.index("--") + 1 : -1])
