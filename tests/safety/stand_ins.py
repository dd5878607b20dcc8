"""A conda that makes a bare venv, and a Python in it that installs no package and checks nothing.

The other steps are the real ones. Of the builds, it runs that of a folder named lib.
"""

import json
import os
import subprocess
import sys

from tests.support import cli, program

BASE = os.path.realpath(sys.executable)
SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)
CONDA = f"""
mkdir -p "$4/bin" "$4/{SITE}" && cp "${{0%/*}}/recorder" "$4/bin/python"
echo "home = {os.path.dirname(BASE)}" >"$4/pyvenv.cfg" && ln -sf {BASE} "$4/bin/python3"
echo "# as made" >"$4/bin/activate"
for name in gcc g++; do ln -sf "/usr/bin/$name" "$4/bin/x86_64-conda-linux-gnu-$name"; done
[ "${{STOP:-}}" != "wait in conda" ] || {{ echo $$ >"$WAITING"; sleep 60; }}
[ "${{STOP:-}}" != "kill in conda" ] || {{ sleep 0.3; kill -KILL $PPID; }}
[ "${{STOP:-}}" != "fail in conda" ]
"""
STEPS = """import sys; sys.path[0] = sys.argv[1] + "/.."
from steps import runner
for step in ("take-over", "bare-python", "patch"): runner.main([step])
if (runner.REPO / "lib").is_dir(): runner.main(["build", "lib"])"""
PYTHON = f"""
[ "$3" = setup ] || exec "${{0%/*}}/python3" "$@"
rm -f "$ENVSOLVE_PREFIX/envsolve/report.json"
"${{0%/*}}/python3" -B -c '{STEPS}' "$2" || exit
eval "${{INSTALLING:-}}"
[ "${{STOP:-}}" != "wait in steps" ] || {{ echo $$ >"$WAITING"; sleep 60; }}
[ "${{STOP:-}}" != "kill in steps" ] || kill -KILL $PPID
[[ "${{STOP:-}}" != *" in steps" ]] || exit 1
echo '{{"ready": true}}' >"$ENVSOLVE_PREFIX/envsolve/report.json"
"""
# A build that runs $ENVSOLVE_DURING once it has compiled. Its Makefile does not know its header.
LIBRARY = {
    "README.md": "# Install\n```\npip install .\ncd lib && make\n```\n",
    "lib/Makefile": 'libk.so: k.c\n\tgcc -shared k.c -o $@\n\tbash -c "$$ENVSOLVE_DURING"\n',
    "lib/k.c": '#include "n.h"\nint answer(void) { return N; }\n',
    "lib/n.h": "#define N 1\n",
}
FLAGS = ("--gpu", "RTX 3090", "--sources", "pypi,conda-forge")


def put_on_path(folder, monkeypatch):
    program(folder / "micromamba", CONDA)
    program(folder / "recorder", PYTHON)
    monkeypatch.setenv("PATH", f"{folder}:/usr/bin:/bin")
    monkeypatch.setenv("WAITING", str(folder / "waiting"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")


def install(*words):
    return cli("install", "--no-disk-check", "--retries", "0", *words)


def package(prefix, name, text=""):
    """Install a module as pip would, and return its file."""
    info = prefix / SITE / f"{name}-1.dist-info"
    info.mkdir(exist_ok=True)
    (file := prefix / SITE / f"{name}.py").write_text(text)
    (info / "RECORD").write_text(f"{name}.py,,\n{info.name}/RECORD,,\n")
    return file


def envsolve(folder, *words, **options):
    """In a process of its own, which `run` replaces."""
    command = [sys.executable, "-m", "envsolve", *map(str, words)]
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
