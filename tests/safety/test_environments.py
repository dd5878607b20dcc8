"""Nothing of the user's lives in what `clean` and `--recreate` delete."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from envsolve.probe.files import fingerprint, stamp_of
from envsolve.setup import removing
from tests.safety.stand_ins import FLAGS, LIBRARY, SITE, envsolve, install, package
from tests.support import cli

MINE = {"checkpoints/best.pth": "weights", "notes.txt": "notes", "bin/my-tool": "tool"}


def clean(repo, *flags):
    return cli("clean", repo, "--yes", *flags)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "logs" not in path.parts)
    return {path: path.read_bytes() for path in files if "__pycache__" not in path.parts}


@pytest.fixture
def prefix(installed):
    return installed / ".envsolve/env"


@pytest.fixture
def with_library(repo, make_repo):
    make_repo(LIBRARY)
    assert install(repo, *FLAGS).exit_code == 0
    return repo


def test_own_files_in_the_prefix_stay_where_they_are(installed, prefix, make_repo):
    make_repo(MINE, prefix)
    (prefix / "data").symlink_to(make_repo({"set": "data"}, "datasets"))
    theirs = package(prefix, "theirs")
    for words in (["install", "--recreate"], ["clean", "--yes"], ["clean", "--yes"], ["install"]):
        result = cli(*words, installed, *["--no-disk-check"] * ("install" in words))
        assert result.exit_code == 0, result.stderr
        assert {name: (prefix / name).read_text() for name in MINE} == MINE
        assert ((prefix / "data/set").read_text(), theirs.exists()) == ("data", False)
        assert (prefix / "pyvenv.cfg").exists() == ("install" in words)
    assert [path.name for path in prefix.parent.glob("env[.]*") if path.is_dir()] == []


def test_a_new_environment_trusts_what_the_old_one_saved(installed, prefix, make_repo):
    make_repo({"envsolve/saved/ab": "abc\nabd\n"}, prefix)
    assert cli("install", "--recreate", "--no-disk-check", installed).exit_code == 0
    assert (prefix / "envsolve/saved/ab").read_text() == "abc\nabd\n"


@pytest.mark.parametrize("words", [["install", "--recreate", "--no-disk-check"], ["clean", "-y"]])
def test_an_edited_package_or_source_is_kept(installed, prefix, make_repo, words):
    file = package(prefix, "theirs")
    make_repo({"envsolve/src/op-1/.envsolve-fetched": ""}, prefix)
    time.sleep(0.02)
    file.write_text("my fix")
    (prefix / "bin/activate").write_text("my variables")
    make_repo({"envsolve/src/op-1/op.cu": "my kernel", f"{SITE}/mine.py": "my module"}, prefix)
    assert cli(*words, installed).exit_code == 0
    assert install(installed).exit_code == 0
    assert {b"my fix", b"my kernel", b"my module", b"my variables"} == set(
        contents(prefix / "kept").values()
    )


def test_an_interrupted_clean_can_be_finished(installed, prefix, monkeypatch):
    delete, calls = removing.delete, []

    def interrupted(path):
        if os.path.lexists(path) and path not in (prefix, prefix / "envsolve"):
            calls.append(path)
            if len(calls) % 3 == 0:
                raise KeyboardInterrupt
        delete(path)

    package(prefix, "theirs")
    monkeypatch.setattr(removing, "delete", interrupted)
    while clean(installed).exit_code == 130:
        assert removing.is_ours(prefix) and len(calls) < 200
        assert not json.loads(cli("status", installed, "--json").stdout)["ready"]
    assert len(calls) > 3 and not prefix.exists()


def test_another_repos_environment_is_neither_cleaned_nor_replaced(repo, tmp_path):
    shared, other = tmp_path / "shared", shutil.copytree(repo, tmp_path / "other")
    assert install(repo, *FLAGS, "--prefix", shared).exit_code == 0
    theirs = package(shared, "theirs")
    assert cli("resolve", other, *FLAGS).exit_code == 0
    assert "another folder" in cli("status", other, "--prefix", shared).stdout
    for _ in range(2):  # before and after it shares the environment
        assert f"belongs to {repo}" in clean(other, "--prefix", shared).stderr
        assert f"belongs to {repo}" in install(other, "--recreate", "--prefix", shared).stderr
        assert (install(other, "--prefix", shared).exit_code, theirs.exists()) == (0, True)
    clean(other)
    assert (clean(repo).exit_code, shared.exists()) == (0, False)


@pytest.mark.parametrize(
    "start",
    [
        [sys.executable, "-m", "envsolve", "run", "sh", "-c", "echo; read x"],
        ["bash", "-c", "source .envsolve/env.sh; python -c 'print(flush=True); input()'"],
        [".envsolve/env/bin/python3", "-c", "print(flush=True); input()"],
    ],
    ids=["run", "entered", "bare"],
)
def test_an_environment_with_a_job_in_it_stays(installed, prefix, start):
    theirs = package(prefix, "theirs")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(start, cwd=installed, **pipes) as job:
        job.stdout.readline()
        for result in (clean(installed), install(installed, "--recreate")):
            assert (result.exit_code, "is in use by process" in result.stderr) == (1, True)
        assert theirs.exists() and "TORCH_CHECK" in (installed / "op.cu").read_text()
        job.communicate(b"\n")
    assert (clean(installed).exit_code, prefix.exists()) == (0, False)


def test_a_failed_add_leaves_everything_as_it_was(installed, prefix, make_repo, monkeypatch):
    file = package(prefix, "theirs", "old")
    make_repo(MINE, prefix)
    before = contents(installed)
    upgrade = f"rm {file}; echo new >{file}; touch {file.parent}/theirs-1.dist-info/RECORD"
    monkeypatch.setenv("INSTALLING", upgrade)
    monkeypatch.setenv("STOP", "fail in steps")
    assert cli("add", "--out", installed, "timm").exit_code == 1
    assert contents(installed) == before
    assert envsolve(installed, "run", "true").stderr == ""


@pytest.mark.parametrize("script", [False, True])
def test_a_failed_recreate_leaves_the_library_the_patches_and_the_plan(
    with_library, monkeypatch, script
):
    repo, header = with_library, with_library / "lib/n.h"
    before = contents(repo)
    header.write_text("#define N 2\n")
    (repo / ".envsolve/patches/mine.patch").write_text("--- a\n+++ b/my.h\n@@ -0,0 +1 @@\n+new\n")
    monkeypatch.setenv("STOP", "fail in steps")
    if script:
        assert subprocess.call(["bash", repo / ".envsolve/setup.sh", "--recreate"]) == 1
    else:
        assert install(repo, "--recreate", "--torch", "2.4").exit_code == 1
    assert "n.h has changed" in cli("status", repo).stdout
    header.write_bytes(before[header])
    (repo / ".envsolve/patches/mine.patch").unlink()
    assert contents(repo) == before
    assert json.loads(cli("status", repo, "--json").stdout)["ready"]


def test_status_verify_and_run_say_that_a_build_is_stale(with_library):
    assert envsolve(with_library, "run", "true").stderr == ""
    (with_library / "lib/n.h").write_text("#define N 2\n")
    status = json.loads(cli("status", with_library, "--json").stdout)
    assert (status["ready"], status["stale"]) == (
        False,
        ["the build of lib is stale, as lib/n.h has changed"],
    )
    verified, ran = cli("verify", with_library), envsolve(with_library, "run", "true")
    assert (verified.exit_code, status["stale"][0] in verified.stdout) == (1, True)
    assert (ran.returncode, status["stale"][0] in ran.stderr) == (0, True)


def test_a_copy_never_runs_the_originals_code(installed, prefix, tmp_path):
    copy = shutil.copytree(installed, tmp_path / "copy", symlinks=True)
    for root in (installed, copy):
        (root / "a.py").write_text("print('ran')")
    (copy / ".envsolve/env/bin/tool").write_text("print('ran')")

    def python(env, script):
        words = [env / ".envsolve/env/bin/python3", script]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)

    assert python(installed, installed / "a.py").stdout == "ran\n"
    for env, script in ((copy, "a.py"), (installed, "a.py"), (installed, ".envsolve/env/bin/tool")):
        done = python(env, copy / script)
        assert (done.returncode, done.stdout, "--recreate" in done.stderr) == (1, "", True)


@pytest.mark.parametrize("words", [["install", "--recreate", "--no-disk-check"], ["clean", "-y"]])
def test_what_an_earlier_release_displaced_is_taken_over(installed, prefix, make_repo, words):
    displaced = f"envsolve/displaced/{fingerprint(str(installed))}"
    make_repo({f"{displaced}/libk.so": "mine", f"{displaced}/config.h": "my edit"}, prefix)
    library = make_repo({"libk.so": "built", "config.h": "generated"}) / "libk.so"
    record = {"made": {str(library): stamp_of(library)}, "rebuilt": {}, "toolchain": "t"}
    (prefix / "envsolve/leftovers.json").write_text(json.dumps(record))
    assert cli(*words, installed).exit_code == clean(installed).exit_code == 0
    assert (library.read_text(), prefix.exists()) == ("mine", False)
    assert b"my edit" in contents(installed / ".envsolve-originals").values()


@pytest.mark.parametrize("name", ["report.json", "leftovers.json"])
def test_an_empty_state_file_is_named(installed, prefix, name):
    (prefix / "envsolve" / name).write_text("")
    results = [cli("status", installed), cli("clean", installed), install(installed)]
    assert [result.exit_code for result in results] == [0, 0, 0]
    assert f"{name} is damaged" in "".join(result.stderr for result in results)


def test_run_passes_on_every_word_and_every_signal(installed):
    words = ["--out", "x", "--env", "-h", "--", "--json", ""]
    done = envsolve(installed, "run", "python", "-c", "import sys; print(sys.argv[1:])", *words)
    assert done.stdout == f"{words}\n"
    waits = "import signal as s; s.pthread_sigmask(0, s.valid_signals()); print(flush=True)\n"
    waits += "while True: print(s.sigwait(s.valid_signals()), flush=True)"
    start = [sys.executable, "-m", "envsolve", "run", "python", "-c", waits]
    with subprocess.Popen(start, cwd=installed, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP, signal.SIGTERM):
            job.send_signal(number)
            assert int(job.stdout.readline()) == number
        job.kill()
    assert envsolve(installed, "run", "bash", "-c", "yes | head -0").stderr == ""


def test_other_build_steps_in_the_docs_make_it_stale(with_library):
    (with_library / "README.md").write_text(LIBRARY["README.md"].replace("make", "make N=2"))
    for name in ("status", "verify"):
        assert "build steps have changed" in cli(name, with_library).stdout


def test_sources_without_their_patches_are_not_ready(installed):
    install(installed, "--undo-patches")
    assert "op.cu is stale" in cli("status", installed).stdout
