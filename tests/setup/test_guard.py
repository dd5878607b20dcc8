"""What a build does to the user's files, with the tracer and without it."""

import os
import shutil
import subprocess
import sys
import time

import pytest

from envsolve.setup.artefacts import Artefacts
from tests.setup.test_building import ANSWER, Built, command

pytestmark = pytest.mark.skipif(not (shutil.which("gcc") and shutil.which("make")), reason="make")
LINK = "gcc -shared k.c -o libk.so"


@pytest.fixture(params=["traced", "untraced"])
def built(tmp_path, make_repo, request):
    built = Built(tmp_path, make_repo)
    built.traced = request.param == "traced"
    built.env["ENVSOLVE_TRACE"] = str(int(built.traced))
    return built


def plan(built, recipe, files=(), needs="k.c"):
    makefile = f"libk.so: {needs}\n\t{LINK}\n\t{recipe}\n"
    built.plan({"Makefile": makefile, "k.c": ANSWER, **dict(files)}, command("make", "."))


def answer(built):
    return int(built.python("-c", "import ctypes; print(ctypes.CDLL('./libk.so').answer())").stdout)


def tree(root):
    files = (p for p in root.rglob("*") if p.is_file() and ".envsolve" not in p.parts)
    return {str(p.relative_to(root)): (p.read_bytes(), p.stat().st_mtime_ns) for p in files}


def kept(built):
    return {path.read_text() for path in built.repo.glob(".envsolve-originals/**/*.orig")}


def paused(built, before="true"):
    """Starts a build, and returns once it waits for the file `go`."""
    plan(built, f"{before}; touch ../started; while [ ! -e ../go ]; do sleep 0.02; done")
    words = built.command("build")
    process = subprocess.Popen(words, env=built.env, start_new_session=True)
    while not (built.repo.parent / "started").exists():
        assert process.poll() is None
        time.sleep(0.02)
    return process


@pytest.mark.parametrize("needs", ["k.c", ""])
def test_a_shipped_library_gives_way_to_the_new_one_until_it_is_put_back(built, needs):
    plan(built, "true", {"k.c": ANSWER.replace("42", "1")}, needs)
    subprocess.run(LINK.split(), cwd=built.repo, check=True)
    (built.repo / "k.c").write_text(ANSWER)
    os.utime(built.repo / "k.c", (1e9, 1e9))
    before = tree(built.repo)
    assert "the build replaced libk.so" in built.step().stderr
    assert answer(built) == 42
    shutil.rmtree(built.state / "work")
    built.step()
    Artefacts(built.repo).withdraw(bool)
    assert tree(built.repo) == before


def test_an_overwritten_source_is_kept_outside_the_environment(built):
    plan(built, "echo new >config.h", {"config.h": "mine"})
    assert "config.h" in built.step().stderr
    assert ((built.repo / "config.h").read_text(), kept(built)) == ("new\n", {"mine"})
    assert "Building" not in built.step().stderr


def test_what_a_build_deletes_or_uses_as_scratch_comes_back_as_it_was(built):
    files = {"a.egg-info/SOURCES.txt": "old", "job.o": "a log", "build/notes.txt": "mine"}
    plan(built, "echo new >a.egg-info/SOURCES.txt; rm job.o; mv build old; rm -r old", files)
    before = tree(built.repo)
    built.step()
    Artefacts(built.repo).withdraw(bool)
    after = {k: v for k, v in tree(built.repo).items() if not k.startswith(".envsolve-")}
    if not built.traced:  # the user may have deleted it
        assert kept(built) == {before.pop("build/notes.txt")[0].decode()}
    assert after == before


def test_the_users_own_work_during_a_build_is_neither_undone_nor_recorded(built):
    built.make_repo({"old.py": "x", "version.py": "before"})
    process = paused(built)
    (built.repo / "old.py").rename(built.repo / "new.py")
    built.make_repo({"version.py": "after", "logs/train.o": "epoch 90", "room.ptx": "a scan"})
    if built.traced:
        shutil.copy(sys.executable, built.repo / "mine.so")
    (built.repo.parent / "go").touch()
    assert process.wait() == 0
    assert (built.repo / "version.py").read_text() == "after"
    assert not (built.repo / "old.py").exists()
    assert Artefacts(built.repo).intact() == [built.repo / "libk.so"]


def test_an_edit_of_what_the_build_has_written_stays(built):
    built.make_repo({"version.py": "before"})
    process = paused(built, "echo built | tee notes.txt >version.py; sleep 0.3")
    built.make_repo({"version.py": "after", "notes.txt": "mine"})
    (built.repo.parent / "go").touch()
    assert process.wait() == 0
    Artefacts(built.repo).withdraw(bool)
    there = {(built.repo / name).read_text() for name in ("version.py", "notes.txt")}
    # Untraced, it may have read them, so it runs again and writes them anew.
    assert {"after", "mine"} <= (there if built.traced else kept(built))


def test_a_source_that_is_edited_while_it_builds_is_built_again(built):
    process = paused(built)
    (built.repo / "k.c").write_text(ANSWER.replace("42", "43"))
    (built.repo.parent / "go").touch()
    assert (process.wait(), answer(built)) == (0, 43)


def test_the_next_setup_finishes_for_one_that_was_killed(built):
    built.make_repo({"k.o": "old", "gone.py": ""})
    process = paused(built, "gcc -c k.c")
    os.killpg(process.pid, 9)
    process.wait()
    (built.repo / "gone.py").unlink()
    (built.repo.parent / "go").touch()
    shutil.rmtree(built.state)
    built.step()
    Artefacts(built.repo).withdraw(bool)
    assert (built.repo / "k.o").read_text() == "old" and not (built.repo / "gone.py").exists()


def test_a_daemon_that_a_build_starts_goes_on_working(built):
    wait = "while [ ! -e ../go ]; do sleep 0.02; done"
    plan(built, f"({wait}; cp k.c ../late) >/dev/null 2>&1 &")
    built.step()
    (built.repo.parent / "go").touch()
    for _ in range(1000):
        if (built.repo.parent / "late").exists():
            break
        time.sleep(0.02)
    assert (built.repo.parent / "late").exists()


def test_a_record_from_a_cloned_repo_reaches_no_file_outside_it(make_repo):
    outside = make_repo({"mine": ""}, "outside") / "mine"
    entry = '{"sum": "e3b0c44298fc1c149afbf4c8996fb924", "build": "."}'
    names = ("../outside/mine", str(outside), "link/mine", "inside")
    record = '{"made": {' + ", ".join(f'"{name}": {entry}' for name in names) + "}}"
    root = make_repo({".envsolve-originals/.builds/made.json": record, "inside": ""})
    (root / "link").symlink_to(outside.parent)
    Artefacts(root).withdraw(bool)
    assert (outside.exists(), (root / "inside").exists()) == (True, False)
