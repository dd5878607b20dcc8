"""Which lines get an old release's behaviour. The library is a toy, so no torch is needed."""

import datetime
import os
import re
import shutil
import subprocess
import sys

import pytest

import envsolve
from benchmarks.behaviour.checking import restore

TABLE = """format = 1
source = "a test"
[[entry]]
package = "shapes"
version = "2.0"
date = 2020-01-01
what = "a side of 1"
module = "shapes"
names = { side = ".old.defaults.given" }
values = { length = 1 }
[[entry]]
package = "shapes"
version = "2.0"
date = 2020-01-01
what = "a square of 1"
module = "shapes"
kind = "object"
names = { "Square.__init__" = ".old.defaults.given" }
values = { length = 1 }
"""
SHAPES = """__version__ = "3.0"
def side(length=2): return length
class Square:
    def __init__(self, length=2): self.length = length
"""
LIBRARY = "import shapes\ndef sides(): return shapes.side(), shapes.Square().length\n"
TRAIN = """import shapes
def sides():
    return shapes.side(), shapes.Square().length
if __name__ == "__main__":
    print(*sides())
"""
OLD, NEW = "1 1", "2 2"
PINNED = {"requirements.txt": "shapes==1.0", "train.py": TRAIN}


class Checkout:
    def __init__(self, repo, home):
        self.repo, self.python = repo, home / "bin/python"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
        (self.site,) = home.glob("lib/*/site-packages")
        (self.site / "shapes.py").write_text(SHAPES)
        (self.site / "library.py").write_text(LIBRARY)

    def install(self):
        restore(self.repo, self.site)
        return self

    def write(self, name, text):
        (self.repo / name).write_text(text)

    def commit(self, day):
        env = os.environ | dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{day}T12:00")
        git = ["git", "-C", self.repo, "-c", "user.name=a", "-c", "user.email=a@example.org"]
        for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "x"]):
            subprocess.run([*git, *words], env=env, check=True)

    def run(self, *words, **env):
        env = {"PATH": os.environ["PATH"]} | env
        done = subprocess.run(
            [self.python, *words], cwd=self.repo, env=env, capture_output=True, text=True
        )
        return (done.stdout or done.stderr).strip()


@pytest.fixture
def checkout(make_repo, tmp_path, monkeypatch):
    monkeypatch.setenv("ENVSOLVE_KNOWLEDGE", str(make_repo({"behaviours.toml": TABLE}, "kb")))
    return lambda files: Checkout(make_repo(files), tmp_path / "environment")


SPAWN = """import multiprocessing, shapes
def sides(): return shapes.side(), shapes.Square().length
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.apply(sides), pool.apply(shapes.side))
"""


def test_however_the_script_is_started(checkout):
    made = checkout(PINNED | {"spawn.py": SPAWN}).install()
    for words in (
        ["train.py"],
        [made.repo / "train.py"],
        ["-I", "train.py"],
        ["-m", "train"],
        ["-c", "import train; print(*train.sides())"],
        ["-c", "import runpy; runpy.run_path('train.py', run_name='__main__')"],
        ["-m", "cProfile", "-o", os.devnull, "train.py"],
    ):
        assert made.run(*words) == OLD, words
    assert made.run("spawn.py") == f"{OLD} 1"
    assert made.run("train.py", ENVSOLVE_COMPAT="0") == NEW


def test_what_python_removed_is_back_in_a_module_that_the_restorer_itself_imports(checkout):
    script = "import collections\nprint(isinstance([], collections.Sequence))\n"
    assert checkout(PINNED | {"old.py": script}).install().run("old.py") == "True"


def test_a_script_is_the_same_script_to_itself_and_in_a_traceback(checkout):
    shown = "__file__, __name__, __spec__, __package__, sys.argv, sys.path, __doc__"
    script = "'Text.'\nfrom __future__ import division\nimport shapes, sys\n"
    script += f"shapes.side()\nprint({shown})\n"
    made = checkout(
        PINNED | {"tools/show.py": script, "fail.py": "import shapes\nshapes.side(1, 2)"}
    )
    made.install()
    words = ("tools/show.py", "--flag")
    assert made.run(*words) == made.run(*words, ENVSOLVE_COMPAT="0")
    assert 'fail.py", line 2, in <module>\n    shapes.side(1, 2)' in made.run("fail.py")


def test_libraries_and_later_code_see_today(checkout):
    made = checkout(PINNED | {"through.py": "import library\nprint(*library.sides())"}).install()
    made.write("mine.py", "import shapes\nprint(shapes.side(), shapes.Square().length)\n")
    made.write("train.py", TRAIN + "    print(shapes.side(), shapes.Square().length)\n")
    for _ in ("before", "after another setup"):
        assert made.run("through.py") == NEW
        assert made.run("mine.py") == NEW
        assert made.run("train.py") == f"{OLD}\n{NEW}"
        made.install()


@pytest.mark.parametrize(
    "edited",
    [
        "# a note\n\nimport os\n" + TRAIN,
        TRAIN.replace("return shapes.side(),", "return int(shapes.side()),"),
        "\ufeff" + TRAIN.replace("\n", "\r\n").replace("    ", "\t"),
    ],
)
def test_a_line_that_is_edited_or_shifted_is_still_the_authors(checkout, edited):
    made = checkout(PINNED).install()
    made.write("train.py", edited)
    assert made.run("train.py") == OLD


def test_a_moved_function_and_a_copied_or_installed_file_are_still_the_authors(checkout):
    filler = "".join(f"n{n} = {n}\n" for n in range(30))
    head, rest = TRAIN.split("if __name__")
    made = checkout(PINNED | {"train.py": head + filler + "if __name__" + rest}).install()
    shutil.copy(made.repo / "train.py", made.repo / "experiment.py")
    shutil.copy(made.repo / "train.py", made.site)
    made.write("train.py", filler + TRAIN)
    assert made.run("train.py") == made.run("experiment.py") == made.run("-I", "-m", "train") == OLD


def test_the_repos_bytecode_serves_any_environment(checkout):
    made = checkout(PINNED).install()
    made.run("-m", "compileall", "-q", "train.py")
    show = ("-c", "import train; print(*train.sides())")
    assert [made.run(*show), made.run(*show, ENVSOLVE_COMPAT="0")] == [OLD, NEW]
    assert list(made.repo.glob("__pycache__/train.*"))


def test_without_a_stated_release_each_line_has_its_date(checkout):
    made = checkout({"README.md": "```\npython train.py\n```", "train.py": TRAIN})
    made.commit("2019-11-01")
    made.write("train.py", "import shapes\nlater = shapes.side()\n" + TRAIN + "    print(later)\n")
    made.commit("2020-02-01")
    edited = (made.repo / "train.py").read_text().replace("return shapes", "return 0 + shapes")
    restored = envsolve.resolve(made.repo, gpu="RTX 5090").recipe.compat.restored
    assert "a side of 1, changed in shapes 2.0 (train.py:5)" in map(str, restored)
    made.write("train.py", edited)
    made.write("mine.py", "import shapes\nprint(shapes.side())")
    made.commit(datetime.date.today() - datetime.timedelta(days=2))
    assert made.install().run("train.py") == f"{OLD}\n2"
    assert made.run("mine.py") == "2"


@pytest.mark.parametrize(
    ("requirement", "day", "expected"),
    [
        ("shapes==1.0", "2024-01-01", OLD),
        ("shapes>=2.1", "2019-01-01", NEW),
        ("shapes>=1.0", "2019-01-01", OLD),
        ("shapes>=1.0", "2021-01-01", NEW),
    ],
)
def test_a_stated_release_comes_before_the_date(checkout, requirement, day, expected):
    made = checkout(PINNED | {"requirements.txt": requirement})
    made.commit(day)
    assert made.install().run("train.py") == expected


def test_a_repo_of_today_is_untouched(checkout):
    made = checkout({"train.py": TRAIN + "print(compile, shapes.Square.__init__.__module__)"})
    made.commit(datetime.date.today() - datetime.timedelta(days=2))
    assert made.install().run("train.py") == f"{NEW}\n<built-in function compile> shapes"


def test_a_licence_alone_is_too_weak_to_date_the_code(make_repo):
    code = "import torch\ntorch.nn.functional.grid_sample(x, grid)"
    repo = make_repo({"train.py": code, "LICENSE": "Copyright (c) 2017 a"})
    plan = envsolve.resolve(repo, gpu="RTX 5090")
    assert any(re.match("train.py:2 may rest on align_corners.*--as-of", w) for w in plan.warnings)
    assert plan.recipe.compat.restored == ()
    (restored,) = envsolve.resolve(repo, gpu="RTX 5090", as_of="2018-06-01").recipe.compat.restored
    assert str(restored).endswith("affine_grid, changed in torch 1.4 (train.py:2)")


def test_a_borrowed_folder_does_not_speak_for_the_repo(make_repo):
    readme = "## Requirements\nTested with PyTorch 1.1.0\n"
    borrowed = {"metrics/emd/README.md": readme, "metrics/emd/setup.py": "setup(name='emd')"}
    for files, stated in ((borrowed, 0), ({"docs/INSTALL.md": readme}, 1)):
        plan = envsolve.resolve(make_repo(files | {"main.py": "import torch"}), gpu="RTX 5090")
        assert len(plan.recipe.compat.authors.stated) == stated
