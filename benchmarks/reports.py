"""`python -m benchmarks.reports FILE.json [SCRIPT...]` installs and runs small repos that were made
after public reports.

Each has `files`, which are committed on `repo_date`, and a `command`. That prints RESULT_OK if it
computed what it did on the authors' stack, and ends without an error if it computed anything.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

_ENVSOLVE = (sys.executable, "-m", "envsolve")
_FLAGS = ("--gpu", "RTX 5090", "--sources", "pypi,conda-forge", "--no-disk-check")


def outcome(report: dict[str, Any], repo: Path) -> tuple[str, str]:
    """Return what happened, and the last lines that were printed."""
    for name, text in report["files"].items():
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_text(text)
    day = f"{report['repo_date']}T12:00:00Z"
    env = os.environ | {"GIT_AUTHOR_DATE": day, "GIT_COMMITTER_DATE": day}
    git = ("git", "-c", "user.name=a", "-c", "user.email=a@example.org")
    for words in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "code")):
        subprocess.run([*git, *words], cwd=repo, env=env, check=True)
    for failure, command in (
        ("not installed", ("install", *_FLAGS)),
        ("stopped", ("run", "--", *report["command"])),
    ):
        done = subprocess.run([*_ENVSOLVE, *command], cwd=repo, capture_output=True, text=True)
        if done.returncode:
            return failure, "\n".join((done.stdout + done.stderr).splitlines()[-4:])
    return ("right", "") if "RESULT_OK" in done.stdout else ("other numbers", done.stdout[-300:])


def main(path: str, *scripts: str) -> None:
    outcomes: Counter[str] = Counter()
    for report in json.loads(Path(path).read_text()):
        if not scripts or report["command"][-1] in scripts:
            with tempfile.TemporaryDirectory() as repo:
                found, said = outcome(report, Path(repo))
            outcomes[found] += 1
            print(
                f"{report['source']} ({report['command'][-1]}): {found}\n{said}".strip(), flush=True
            )
    print(dict(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
