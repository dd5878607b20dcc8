"""A conda that makes a folder, and a Python in it that only applies the patches."""

import json
import os
import subprocess
import sys

from tests.support import cli, program

CONDA = """
mkdir -p "$4/bin" && cp "${0%/*}/recorder" "$4/bin/python"
[ "${STOP:-}" != "wait in conda" ] || { echo $$ >"$WAITING"; sleep 60; }
[ "${STOP:-}" != "kill in conda" ] || { sleep 0.3; kill -KILL $PPID; }
[ "${STOP:-}" != "fail in conda" ]
"""
PYTHON = f"""
[ "$3" = setup ] || exec {sys.executable} "$@"
{sys.executable} -SB "$2" patch || exit
[ "${{STOP:-}}" != "wait in steps" ] || {{ echo $$ >"$WAITING"; sleep 60; }}
[ "${{STOP:-}}" != "kill in steps" ] || kill -KILL $PPID
[[ "${{STOP:-}}" != *" in steps" ]] || exit 1
echo '{{"ready": true}}' >"$ENVSOLVE_PREFIX/envsolve/report.json"
"""
FLAGS = ("--gpu", "RTX 3090", "--sources", "pypi,conda-forge")


def put_on_path(folder, monkeypatch):
    program(folder / "micromamba", CONDA)
    program(folder / "recorder", PYTHON)
    monkeypatch.setenv("PATH", f"{folder}:/usr/bin:/bin")
    monkeypatch.setenv("WAITING", str(folder / "waiting"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")


def install(*words):
    return cli("install", "--no-disk-check", "--retries", "0", *words)


def plan_of(repo):
    return json.loads((repo / ".envsolve/envsolve.json").read_text())


def git(repo, *words, day="2024-01-31"):
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{day}T12:00:00Z")
    who = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
    subprocess.run(
        ["git", *who, *words], cwd=repo, env=os.environ | dates, check=True, capture_output=True
    )


def commit(repo, day="2024-01-31"):
    git(repo, "init")
    git(repo, "add", "-A")
    git(repo, "commit", "--allow-empty", "-m", "a", day=day)
