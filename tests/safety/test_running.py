"""A second `run` skips reading the plan, and gives what the first gave."""

import json
import os
import shutil
import subprocess
import sys

from tests.safety.stand_ins import envsolve
from tests.support import cli

# With the parser of command lines gone, only the short way can work.
SHORT = "import sys; sys.modules['typer'] = None; from envsolve.cli import main; main()"
SHOW = ("sh", "-c", 'echo "$ENVSOLVE_ENTERED" "$PATH" "$@"; yes | head -0; exit 3', "", "-h", "a b")


def short(folder, *words, **env):
    command = [sys.executable, "-c", SHORT, "run", *words]
    return subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True)


def is_long(done):
    return "import of typer halted" in done.stderr


def test_the_short_way_gives_the_same_and_holds_the_environment(installed):
    assert is_long(short(installed, *SHOW))
    first = envsolve(installed, "run", *SHOW)
    (installed / "deep/er").mkdir(parents=True)
    for done in (short(installed, *SHOW), short(installed / "deep/er", "--", *SHOW)):
        assert (done.returncode, done.stdout, done.stderr) == (3, first.stdout, "")
    command = [sys.executable, "-c", SHORT, "run", "sh", "-c", "echo; read x"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=installed, **pipes) as job:
        job.stdout.readline()
        assert "is in use by process" in cli("clean", installed, "--yes").stderr
        job.communicate(b"\n")


def test_anything_else_takes_the_long_way(installed, tmp_path):
    envsolve(installed, "run", "true")
    assert short(installed, "true").returncode == 0
    (installed / "inner/.git").mkdir(parents=True)
    copy = shutil.copytree(installed, tmp_path / "copy", symlinks=True)
    assert is_long(short(installed))
    assert is_long(short(installed, "--env", "big", "true"))
    assert is_long(short(installed, "true", ENVSOLVE_PREFIX=str(tmp_path)))
    assert is_long(short(installed / "inner", "true"))
    assert is_long(short(copy, "true"))
    file = installed / ".envsolve/envsolve.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 2}))
    assert is_long(short(installed, "true"))
