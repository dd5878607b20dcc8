import subprocess

import pytest

from envsolve.steps.leftovers import Guard, removable


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


def kept(state):
    return {path.read_text() for path in state.glob("displaced/**/*") if path.is_file()}


def test_what_a_build_overwrites_or_deletes_comes_back_as_it_was(make_repo, state):
    files = {"a.egg-info/SOURCES.txt": "old", "k.o": "old", "version.py": "old", "a.py": "old"}
    files["_ext.c"] = "#define _CFFI_\nold"
    root = make_repo(files)
    times = {name: (root / name).stat().st_mtime_ns for name in files}
    with Guard(state, "t").over(root):
        assert (root / "k.o").stat().st_mtime < (root / "a.py").stat().st_mtime - 1e8
        make_repo(
            {"a.egg-info/SOURCES.txt": "new", "version.py": "new", "_ext.c": "#define _CFFI_"}
        )
        (root / "a.py").unlink()
    assert {name: (root / name).read_text() for name in files} == files
    assert {name: (root / name).stat().st_mtime_ns for name in files} == times
    assert removable(state) == []


def test_the_users_own_work_during_a_build_is_neither_undone_nor_recorded(make_repo, state, capsys):
    root = make_repo({"train.py": "before"})
    with Guard(state, "t").over(root):
        make_repo({"train.py": "after", "new.py": "", "mesh.obj": "", "op.so": "", "k.o": ""})
    (root / "k.o").write_text("made by hand since")
    assert (root / "train.py").read_text() == "after" and kept(state) == {"before"}
    assert "train.py changed" in capsys.readouterr().err
    assert removable(state) == [root / "op.so"]


def test_files_go_back_only_after_the_last_build(make_repo, state):
    root, guard = make_repo({"k.o": "old"}), Guard(state, "t")
    with guard.over(root):
        with guard.over(root):
            make_repo({"k.o": "new"})
        assert (root / "k.o").read_text() == "new"
    assert (root / "k.o").read_text() == "old"


def test_a_library_is_replaced_only_if_git_does_not_track_it(make_repo, state, capsys):
    root = make_repo({"tracked.so": "old", "stray.so": "stray"})
    for arguments in (["init", "-q"], ["add", "tracked.so"]):
        subprocess.run(["git", "-C", root, *arguments], check=True)
    with Guard(state, "t").over(root):
        make_repo({"tracked.so": "new", "stray.so": "new"})
    assert [(root / name).read_text() for name in ("tracked.so", "stray.so")] == ["old", "new"]
    assert kept(state) == {"new", "stray"} and "tracked.so is kept" in capsys.readouterr().err


def test_the_next_setup_finishes_for_one_that_was_killed(make_repo, state):
    root = make_repo({"k.o": "old", "gone.py": ""})
    killed = Guard(state, "t").over(root)
    killed.__enter__()
    make_repo({"k.o": "new"})
    (root / "gone.py").unlink()
    with Guard(state, "t").over(root):
        pass
    assert (root / "k.o").read_text() == "old" and not (root / "gone.py").exists()


def test_another_toolchain_starts_without_the_last_ones_products(make_repo, state):
    root = make_repo({})
    with Guard(state, "sm_86").over(root):
        make_repo({"k.o": ""})
    with Guard(state, "sm_86").over(root):
        assert (root / "k.o").exists()
    with Guard(state, "sm_120").over(root):
        assert not (root / "k.o").exists()
