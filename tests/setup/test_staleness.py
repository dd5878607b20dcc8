"""A build is stale after an edit of anything that it read, and after no other."""

import os
import shutil

import pytest

from envsolve.probe.staleness import stale_builds
from tests.setup.test_building import HEAD, SETUP, Built, command, module

pytestmark = pytest.mark.skipif(not (shutil.which("gcc") and shutil.which("make")), reason="make")
IN_PLACE = command("script", "setup.py", "build_ext", "-i")
UNRELATED = {"train.py": "new", "log.txt": "", "runs/a/best.pth": "", "notes.md": "", "r.json": ""}


@pytest.fixture(params=["traced", "untraced"])
def built(tmp_path, make_repo, request):
    built = Built(tmp_path, make_repo, "repo/venv")
    built.env["ENVSOLVE_TRACE"] = str(int(request.param == "traced"))
    built.stale = lambda **more: "; ".join(
        stale_builds(built.state, built.repo / ".envsolve", built.env | more)
    )
    return built


def edited(built, files, why):
    """Checks that only this edit makes it stale, and builds again."""
    built.make_repo(UNRELATED)
    assert built.stale() == ""
    built.make_repo(files)
    for name in files:
        os.utime(built.repo / name, (1e9, 1e9))  # as after `cp -p`, or unpacking an archive
    assert why in built.stale()
    assert why in built.step().stderr
    assert built.stale() == ""


def answer(built):
    return int(built.python("-c", "import ctypes; print(ctypes.CDLL('./libk.so').answer())").stdout)


@pytest.mark.parametrize("header", ["n.h", ".gen/n.def", "../outside/n.h"])
def test_any_included_file_of_a_makefile_that_knows_none(built, header):
    source = f'#include "{header}"\nint answer(void) {{ return N; }}'
    files = {"Makefile": "libk.so:\n\tgcc -shared k.c -o libk.so", "k.c": source, "train.py": ""}
    built(files | {header: "#define N 1"}, command("make", "."))
    edited(built, {header: "#define N 2"}, "has changed")
    assert answer(built) == 2


def test_a_file_that_a_recipe_reads_and_a_variable_that_it_names(built):
    recipe = "libk.so:\n\tgcc -shared -DN=`cat n.dat`$(MORE) k.c -o libk.so"
    files = {"Makefile": recipe, "k.c": "int answer(void) { return N; }", "n.dat": "1"}
    built(files, command("make", "."))
    edited(built, {"n.dat": "2"}, "n.dat has changed")
    assert (built.stale(OTHER="1"), "variable MORE" in built.stale(MORE="5")) == ("", True)
    built.step(MORE="5")
    assert answer(built) == 25


@pytest.mark.parametrize("reading", ["os.getenv('NN', '1')", "os.environ.copy().get('NN', '1')"])
def test_a_variable_that_the_script_reads(built, reading):
    script = SETUP.replace("['op.c']", f"['op.c'], define_macros=[('N', {reading})]")
    built.plan({"setup.py": "import os\n" + script, "op.c": module("N")}, IN_PLACE)
    built.step(NN="16", JOB="1")
    assert [built.stale(), built.stale(NN="16", JOB="2")] == ["", ""]
    assert "variable NN has another value" in built.stale(NN="32")
    assert "Building" not in built.step(ADDING="1").stderr
    built.make_repo({"op.c": module("N + 0")})
    assert "built with NN set" in built.step(ok=False, ADDING="1").stderr
    assert "no longer set" in built.step().stderr
    assert built.value() == 1


def test_a_file_that_the_script_reads_or_imports_or_would_find(built):
    script = """import glob, json
from settings import A
macros = [("N", str(A + json.load(open("conf/b.json"))))]
setup(name="op", ext_modules=[Extension("op", sorted(glob.glob("src/*.c")), define_macros=macros)])
"""
    head = "__attribute__((weak)) int more;"
    files = {"setup.py": HEAD + script, "src/op.c": module("N + more", head)}
    built(files | {"settings.py": "A = 1", "conf/b.json": "1"}, IN_PLACE)
    edited(built, {"settings.py": "A = 10"}, "settings.py has changed")
    edited(built, {"conf/b.json": "2"}, "b.json has changed")
    edited(built, {"src/z.c": "int more = 100;"}, "z.c is new")
    assert built.value() == 112


def test_a_header_that_was_looked_for_in_vain_also_when_the_cache_served(built):
    head = '#if __has_include("local.h")\n#include "local.h"\n#else\n#define N 1\n#endif'
    built({"setup.py": SETUP, "op.c": module("N", head)}, IN_PLACE)
    shutil.rmtree(built.state / "work")
    assert "cached op.c" in built.step().stderr
    edited(built, {"local.h": "#define N 2"}, "local.h is new")
    assert built.value() == 2


def test_the_data_and_modules_of_a_package_that_is_installed_as_a_copy(built):
    script = HEAD + "setup(name='p', packages=['p'], package_data={'p': ['*.yml', '*.bin']})"
    built({"setup.py": script, "p/__init__.py": "", "p/a.yml": "1"}, packages=["."])
    edited(built, {"p/a.yml": "2"}, "a.yml has changed")
    edited(built, {"p/b.bin": "3"}, "b.bin is new")
    (built.repo / "p/a.yml").unlink()
    why = built.stale()
    built.step()
    (copy,) = built.prefix.glob("lib/*/site-packages/p")
    assert "a.yml is gone" in why
    assert {path.name for path in copy.glob("*.*")} == {"__init__.py", "b.bin"}


def test_an_editable_package_is_not_stale_after_an_edit_of_its_python(built):
    files = {
        "setup.py": HEAD + "setup(name='p', packages=['p'])",
        "p/__init__.py": "",
        "p/a.py": "",
    }
    built(files, command("script", "setup.py", "develop"), packages=["."])
    (built.repo / "p/a.py").rename(built.repo / "p/b.py")
    built.make_repo({"p/__init__.py": "value = 1"})
    assert (built.stale(), built.value("p", folder="..")) == ("", 1)


def test_the_same_content_is_not_stale_and_a_replaced_library_is(built):
    built({"setup.py": SETUP, "op.c": module()}, IN_PLACE)
    built.make_repo({"op.c": module()})
    assert built.stale() == ""
    next(built.repo.glob("op.*.so")).write_text("of another environment")
    assert ".so has changed" in built.stale()


def test_a_build_that_failed_is_stale_though_its_edit_is_taken_back(built):
    built({"setup.py": SETUP, "op.c": module()}, IN_PLACE)
    built.make_repo({"op.c": "#error"})
    built.step(ok=False)
    built.make_repo({"op.c": module()})
    assert "did not finish" in built.stale()


@pytest.mark.parametrize("built", ["traced"], indirect=True)
@pytest.mark.parametrize("text", ["", '{"made": 1, "rebuilt": 1, "files": 1}'])
def test_a_damaged_record_is_named_and_made_anew(built, text):
    built({"setup.py": SETUP, "op.c": module()}, IN_PLACE)
    records = [*built.state.glob("work/*/*.json"), *built.repo.glob(".envsolve-*/.builds/*.json")]
    for record in (*records, built.state / "leftovers.json"):
        record.write_text(text)
    assert "did not finish" in built.stale()
    assert "is damaged" in built.step().stderr
    assert (built.stale(), built.value(), built.libraries()) == ("", 42, ["op"])


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_cmake_starts_clean_where_dates_would_mislead_it(built):
    lists = "cmake_minimum_required(VERSION 3.10)\nproject(k C)\nadd_library(k SHARED k.c)\n"
    lists += "set_target_properties(k PROPERTIES LIBRARY_OUTPUT_DIRECTORY ..)"
    files = {"CMakeLists.txt": lists, "k.c": '#include "n.h"\nint answer(void) { return N; }'}
    built(files | {"n.h": "#define N 1"}, command("cmake", ".", folder="out"))
    edited(built, {"n.h": "#define N 2"}, "n.h has changed")
    assert answer(built) == 2
    built.make_repo({"n.h": "#define N 3"})
    built.step()
    built.make_repo({"k.c": files["k.c"].replace("N;", "N + 1;")})
    assert ("k.c has changed" in built.step().stderr, answer(built)) == (True, 4)


def test_a_file_whose_presence_the_script_tests(built):
    script = SETUP.replace("['op.c']", "['op.c'], define_macros=[('N', str(N))]")
    head = "import pathlib\nN = int(pathlib.Path('FAST').exists())\n"
    built({"setup.py": head + script, "op.c": module("N")}, IN_PLACE)
    edited(built, {"FAST": ""}, "FAST is new")
    assert built.value() == 1
    (built.repo / "FAST").unlink()
    assert "FAST is gone" in built.stale()


def test_a_part_whose_options_changed_is_stale_until_it_is_built(built):
    built({"setup.py": SETUP, "op.c": module()}, IN_PLACE)
    built.plan({}, command("script", "setup.py", "build_ext", "-i", env=(("A", "1"),)))
    built.step("build", "another")
    assert "the build of . is stale" in built.stale()
