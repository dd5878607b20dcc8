"""A conda that makes a bare venv, and a setup that installs no package in it and checks nothing.

The other steps are the real ones. Of the builds, it runs that of a folder named lib.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from envsolve.cli import main as main
from envsolve.model.errors import EnvsolveError
from envsolve.model.report import Report
from envsolve.setup import bare_python, compilers, compiling, patches, report, runner
from tests.support import cli, program

BASE = os.path.realpath(sys.executable)
SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)
CONDA = f"""
mkdir -p "$4/bin" "$4/{SITE}" && ln -sf {BASE} "$4/bin/python" && ln -sf {BASE} "$4/bin/python3"
echo "home = {os.path.dirname(BASE)}" >"$4/pyvenv.cfg"
echo "# as made" >"$4/bin/activate"
for name in gcc g++; do ln -sf "/usr/bin/$name" "$4/bin/x86_64-conda-linux-gnu-$name"; done
[ "${{STOP:-}}" != "wait in conda" ] || {{ echo $$ >"$WAITING"; sleep 60; }}
[ "${{STOP:-}}" != "kill in conda" ] || {{ sleep 0.3; kill -KILL $PPID; }}
[ "${{STOP:-}}" != "fail in conda" ]
"""
LATER_STEPS = """
eval "${INSTALLING:-}"
[ "${STOP:-}" != "wait in steps" ] || { echo $$ >"$WAITING"; sleep 60; }
[ "${STOP:-}" != "kill in steps" ] || kill -KILL $PPID
[[ "${STOP:-}" != *" in steps" ]]
"""
# A build that runs $ENVSOLVE_DURING once it has compiled. Its Makefile does not know its header.
LIBRARY = {
    "README.md": "# Install\n```\npip install .\ncd lib && make\n```\n",
    "lib/Makefile": 'libk.so: k.c\n\tgcc -shared k.c -o $@\n\tbash -c "$$ENVSOLVE_DURING"\n',
    "lib/k.c": '#include "n.h"\nint answer(void) { return N; }\n',
    "lib/n.h": "#define N 1\n",
}
_START = f"""import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from tests.safety.stand_ins import fill, main, runner
runner.fill = fill; main()"""
ENVSOLVE = (sys.executable, "-c", _START)
FLAGS = ("--gpu", "RTX 3090", "--sources", "pypi,conda-forge")


def fill(setup, restored, options):
    (setup.state / "report.json").unlink(missing_ok=True)
    runner.take_over(setup)
    bare_python.install(setup)
    patches.apply_all(setup.repo, setup.folder / "patches")
    if (setup.repo / "lib").is_dir():
        compilers.wrap(setup)
        compiling.StaleBuilds(setup, ["lib"]).run()
    if not setup.run("bash", "-c", LATER_STEPS):
        raise EnvsolveError("a step was told to fail")
    report.save(setup, verdict := Report(ok=True, ready=True))
    return verdict


def put_on_path(folder, monkeypatch):
    program(folder / "micromamba", CONDA)
    monkeypatch.setattr(runner, "fill", fill)
    monkeypatch.setenv("PATH", f"{folder}:/usr/bin:/bin")
    monkeypatch.setenv("WAITING", str(folder / "waiting"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")


def install(*words):
    """In a process of its own, if it is to be killed."""
    words = ("install", "--no-disk-check", "--retries", "0", *words)
    if not os.environ.get("STOP", "").startswith("kill"):
        return cli(*words)
    done = envsolve(".", *words)
    return SimpleNamespace(exit_code=int(done.returncode != 0), stderr=done.stderr)


def package(prefix, name, text=""):
    """Install a module as pip would, and return its file."""
    info = prefix / SITE / f"{name}-1.dist-info"
    info.mkdir(exist_ok=True)
    (file := prefix / SITE / f"{name}.py").write_text(text)
    (info / "RECORD").write_text(f"{name}.py,,\n{info.name}/RECORD,,\n")
    return file


def envsolve(folder, *words, **options):
    """In a process of its own, which `run` replaces."""
    command = [*ENVSOLVE, *map(str, words)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)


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
