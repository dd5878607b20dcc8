"""The compiler cache, with the machine's real gcc."""

import json
import os
import shutil
import subprocess
import types

import pytest

from envsolve.probe.shim import caching
from envsolve.setup import schedule
from envsolve.setup.progress import Progress
from tests.setup.test_shim import shim
from tests.support import cli

FILES = {
    "src/a.c": '#include "a.h"\n#include <deep/b.h>\n#include "../up.h"\n'
    "int main() { return A + B + U; }",
    "src/a.h": "#define A 1\n",
    "up.h": "#define U 0\n",
    "first/other.h": "",
    "second/deep/b.h": '#include "c.h"\n',
    "second/c.h": "#ifndef B\n#define B 2\n#endif\n",
}


def build(root, *flags, versions="1"):
    """Returns whether it was compiled or cached, and what the program then gives."""
    words = [f"-I{root}/first", "-isystem", "second", *flags, "-MMD", "-MF", "a.d", "-c", "src/a.c"]
    env = {"ENVSOLVE_PROGRESS": str(root / "progress"), "MAX_JOBS": "1"}
    settings = {"repo": str(root), "versions": versions, "maps_paths": True}
    shim(root, "gcc", *words, "-o", "a.o", env=env, **settings).check_returncode()
    subprocess.run(["gcc", "a.o"], cwd=root, check=True)
    return (root / "progress").read_text().split()[-2], subprocess.call([root / "a.out"])


def test_progress_counts_the_objects_that_ninja_has_yet_to_start(make_repo, capfd):
    rules = "".join(f"build {name}.o: compile x.c\n" for name in ("a", "b$ c", "made"))
    build(root := make_repo(FILES | {"build.ninja": rules, "made.o": ""}))
    with (root / "progress").open("rb") as notes, Progress(verbose=True).shown():
        schedule._Progress(notes).tell(["ops"])
    assert "compiling a.c\ncompiled a.c [1/2], building ops" in capfd.readouterr().err


def test_the_flags_that_a_variable_gives_nvcc_count_but_for_its_threads(make_repo, monkeypatch):
    root = make_repo(FILES)
    for flags, how in (("", "compiled"), ("--threads 4", "cached"), ("-t 2 -G", "compiled")):
        monkeypatch.setenv("NVCC_APPEND_FLAGS", flags)
        assert build(root)[0] == how


def test_the_same_sources_in_another_place_are_not_compiled_again(make_repo):
    assert build(make_repo(FILES)) == ("compiled", 3)
    other = make_repo(FILES, "vendored/my copy")
    assert build(other) == ("cached", 3)
    assert f"{other}/second/c.h".replace(" ", "\\ ") in (other / "a.d").read_text()
    assert build(other, "-DB=5") == ("compiled", 6)
    assert build(other, versions="2") == ("compiled", 3)


@pytest.mark.parametrize(
    "change",
    [
        {"src/a.h": "#define A 11\n"},
        {"up.h": "#define U 10\n"},
        {"second/c.h": "#define B 12\n"},
        {"first/c.h": "#define B 12\n"},
        {"first/deep/b.h": "#define B 12\n"},
        {"second/deep/c.h": "#define B 12\n"},
    ],
    ids=str,
)
def test_a_header_that_changed_or_now_hides_another_is_never_a_hit(make_repo, change):
    first = make_repo(FILES)
    build(first)
    assert build(make_repo(FILES | change, "other")) == ("compiled", 13)
    assert build(first) == ("cached", 3)


def test_a_damaged_or_unwritable_cache_costs_only_time(make_repo):
    build(root := make_repo(FILES))
    for kept in caching.folder().rglob("*.o"):
        kept.write_bytes(kept.read_bytes()[:-9])
    assert build(root) == ("compiled", 3)
    shutil.rmtree(caching.folder())
    caching.folder().touch()
    assert build(root) == ("compiled", 3)


def test_a_shared_folder_is_listed_and_pruned(make_repo, tmp_path, monkeypatch):
    monkeypatch.setenv("ENVSOLVE_CACHE", str(lab := make_repo({"objects/notes.txt": ""}, "lab")))
    build(root := make_repo(FILES))
    for entry in lab.glob("objects/" + "?" * 32):
        os.utime(entry, (0, 0))
    build(root, "-DB=5")

    def entries(*words):
        return json.loads(cli("cache", "--json", *words).stdout)["parts"][0]["entries"]

    assert [entries(), entries("prune"), entries("clear")] == [2, 1, 0]
    assert os.listdir(lab / "objects") == ["notes.txt"]


@pytest.mark.parametrize("new", ["src/local.h", "first/local.h", "second/deep/local.h"])
def test_a_header_that_is_only_tested_for_counts_once_it_is_there(make_repo, new):
    test = '#if __has_include("local.h")\n#define B 12\n#endif\n#include "c.h"\n'
    files = FILES | {"second/deep/b.h" if "deep" in new else "src/a.h": "#define A 1\n" + test}
    root = make_repo(files)
    assert build(root) == ("compiled", 3)
    make_repo({new: ""})
    assert build(root) == ("compiled", 13)


@pytest.mark.parametrize(
    ("header", "flags", "how"),
    [
        ("const char *here = __FILE__;", (), "compiled"),
        ("const char *here = HERE;", ("-DHERE=__FILE__",), "compiled"),
        ("#include NAMED", ('-DNAMED="asks.h"',), "compiled"),
        ("#include <assert.h>\nvoid check(int x) { assert(x); }", ("-g",), "cached"),
    ],
)
def test_an_object_never_names_another_checkout(make_repo, header, flags, how):
    files = FILES | {"first/c.h": f"#define B 2\n{header}\n"}
    files["first/asks.h"] = "const char *here = __FILE__;"
    build(first := make_repo(files, "one"), *flags)
    second = make_repo(files, "two")
    assert build(second, *flags) == (how, 3)
    served = (second / "a.o").read_bytes()
    assert bytes(first) not in served
    assert (bytes(second / "first") in served) == (how == "compiled")
    shutil.rmtree(caching.folder())
    assert build(second, *flags)[0] == "compiled"
    assert (second / "a.o").read_bytes() == served


@pytest.mark.parametrize("line", ["const char *t = __TIME__;", 'asm(".incbin \\"up.h\\"");'])
def test_what_no_key_can_tell_is_not_cached(make_repo, line):
    root = make_repo(FILES | {"src/a.h": f"#define A 1\n{line}\n"})
    assert [build(root)[0], build(root)[0]] == ["compiled", "compiled"]


def test_progress_tells_the_time_left_from_the_pace_so_far(tmp_path, capfd, monkeypatch):
    clock = iter([1000, 1120])
    monkeypatch.setattr(schedule, "time", types.SimpleNamespace(monotonic=lambda: next(clock)))
    due = "".join(f"due {n}.o\n" for n in range(6))
    (tmp_path / "progress").write_text(due + "began a.c\ncompiled a.c\n")
    with (tmp_path / "progress").open("rb") as notes, Progress().shown():
        schedule._Progress(notes).tell(["ops"])
    assert "compiled a.c [1/6, about 10 min left]" in capfd.readouterr().err
