"""Repairs for a failed start, found on a loopback index of tiny real wheels."""

import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from packaging.version import Version

from envsolve.index.listings import Link, Release
from envsolve.model.failures import Extra
from envsolve.model.request import Repair
from envsolve.planning.inputs import gather, plan_for
from envsolve.repair.repairers.code import Code, Need
from envsolve.repair.repairers.nearest import nearest
from tests.index import wheel
from tests.support import KERNEL, SETUP

OLD, NEW = "def old(): pass\n", "def new(): pass\n"


def no_name(name, module="hub", **more):
    return {"kind": "missing-name", "module": module, "name": name, "owner": "hub", **more}


def no_module(module, **more):
    return {"kind": "missing-module", "module": module, **more}


def inside(box, name):
    return {"importer": name, "file": str(box.site / name / "__init__.py")}


def test_a_removed_name_gets_the_last_release_with_it_in_few_reads(box):
    for minor in range(60):
        box.publish("hub", f"0.{minor}", OLD if 9 <= minor <= 25 else NEW, date=None)
    box.install("hub", "1.0", NEW)
    (found,) = box.changes(box.plan(), no_name("old"))
    assert found.requirement == "hub<=0.25"
    assert "train.py:1 needs hub.old, which hub 1.0 lacks and 0.25 has" in found.why
    assert sum(path.endswith(".whl") for path in box.server.paths) < 20


def test_a_newer_name_gets_the_first_release_with_all_that_are_missing(box):
    box.install("hub", "1.0", OLD)
    for version, code in (("1.1", NEW), ("1.2.3", NEW + "more = 1"), ("2.0", NEW + "more = 1")):
        box.publish("hub", version, code)
    assert box.repairs(box.plan(), no_name("new"), no_name("more")) == ["hub>=1.2.3,<1.3"]


def test_a_submodule_is_found_in_an_sdist(box):
    box.publish("hub", "0.5", {"src/hub/__init__.py": "", "src/hub/gone.py": ""}, sdist=True)
    box.install("hub", "1.0", "")
    assert box.repairs(box.plan(), no_module("hub.gone", owner="hub")) == ["hub<=0.5"]


def test_a_folder_of_links_is_searched_too(box, tmp_path, monkeypatch):
    wheel(tmp_path / "links", "hub", "0.5", files={"hub.py": OLD})
    wheel(tmp_path / "links", "hub-more", "0.6", files={"hub.py": OLD})
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path / "links"))
    box.install("hub", "1.0", NEW)
    assert box.repairs(box.plan(), no_name("old")) == ["hub<=0.5"]


def test_only_releases_for_the_plan_s_python_count(box):
    box.publish("hub", "0.1", OLD, tag="cp38-abi3-manylinux2014_x86_64")
    box.publish("hub", "0.2", OLD, python="<3.9")
    box.publish("hub", "0.3", OLD, tag="cp37-cp37m-manylinux1_x86_64")
    box.publish("hub", "0.3", OLD, sdist=True)
    box.publish("hub", "0.4", OLD, tag="cp310-cp310-win_amd64")
    box.install("hub", "1.0", NEW)
    assert box.repairs(box.plan(), no_name("old")) == ["hub<=0.1"]


def test_a_compiled_package_does_not_fall_to_a_release_from_before_its_wheels(box):
    box.publish("hub", "0.1", OLD, sdist=True)
    box.install("hub", "1.0", NEW)
    assert box.repairs(box.plan(), no_name("old")) == ["hub<=0.1"]
    box.publish("hub", "0.9", NEW, tag="cp310-cp310-manylinux2014_x86_64")
    assert box.repairs(box.plan(), no_name("old")) == []


def test_a_release_that_would_move_torch_is_no_repair(box):
    box.install("torch", "2.1.2", "")
    box.install("hub", "1.0", OLD)
    box.publish("hub", "2.0", NEW, "torch>=2.4")
    assert box.repairs(box.plan(), no_name("new")) == []


def test_the_importer_moves_where_the_owners_old_release_cannot_be_installed(box):
    box.publish("hub", "0.5", OLD, 'hubcore==0.5; extra == "cpu"')
    box.install("hub", "1.0", NEW, 'hubcore==1.0; extra == "cpu"', date="2021-06-01")
    box.install("hubcore", "1.0", "")
    box.install("user", "1.0", "from hub import old", date="2020-01-01")
    box.publish("user", "1.2", "")
    problem = no_name("old", **inside(box, "user"))
    assert box.repairs(box.plan("", "hub"), problem) == ["hub<=0.5"]
    assert box.repairs(box.plan("", "hub[cpu]"), problem) == ["user>=1.2,<1.3"]


def test_what_an_old_sdist_requires_is_read_from_its_egg_info(box):
    files = {"hub/__init__.py": OLD, "hub.egg-info/requires.txt": "[cpu]\nhubcore==0.5\n"}
    box.publish("hub", "0.5", files, sdist=True)
    box.install("hub", "1.0", NEW)
    box.publish("hubcore", "1.0", "")
    assert box.repairs(box.plan("", "hub"), no_name("old")) == ["hub<=0.5"]
    assert box.repairs(box.plan("", "hub[cpu]"), no_name("old")) == []


def test_the_importer_moves_where_the_owner_is_pinned(box):
    box.publish("hub", "0.5", OLD)
    box.install("hub", "1.0", NEW, date="2021-06-01")
    box.publish("user", "0.1", "", date="2019-01-01")
    box.install("user", "1.0", "from hub import old", date="2020-01-01")
    box.publish("user", "1.1", "import hub\nx = hub.old", date="2021-01-01")
    box.publish("user", "1.2", "try:\n  from hub import old\nexcept ImportError: pass")
    problem = no_name("old", **inside(box, "user"))
    assert box.repairs(box.plan(), problem) == ["hub<=0.5"]
    assert box.repairs(box.plan("", "hub==1.0"), problem) == ["user>=1.2,<1.3"]


def test_torch_stays_and_its_importer_goes_back(box):
    box.publish("torch", "2.4.0", NEW, date="2024-07-01")
    box.install("torch", "2.1.2", "", date="2023-12-01")
    box.publish("user", "1.0", "import torch", date="2024-01-01")
    box.install("user", "2.0", "import torch\n@torch.new\ndef f(): pass", date="2025-01-01")
    problem = no_name("new", "torch", owner="torch", **inside(box, "user"))
    assert box.repairs(box.plan(), problem) == ["user<=1.0"]


def test_a_pin_gives_way_last_and_never_under_strict(box):
    box.publish("hub", "0.5", OLD)
    box.install("hub", "1.0", NEW)
    assert box.repairs(box.plan("", "hub==1.0"), no_name("old")) == ["hub<=0.5"]
    assert box.repairs(box.plan("", "hub==1.0", strict=True), no_name("old")) == []


def test_a_later_repair_does_not_undo_an_earlier_one(box):
    box.publish("hub", "0.5", OLD)
    box.install("hub", "1.0", "")
    box.publish("hub", "2.0", NEW)
    plan = box.plan()
    again = replace(plan, request=box.request_after(plan, no_name("old")))
    assert box.repairs(plan, no_name("new")) == ["hub>=2.0,<2.1"]
    assert box.repairs(again, no_name("new")) == []


def test_a_repair_reaches_the_next_plan(box):
    box.publish("hub", "0.5", OLD)
    box.install("hub", "1.0", NEW)
    plan = box.plan("import hub", "hub==1.0")
    request = box.request_after(plan, no_name("old"))
    assert "hub<=0.5" in plan_for(gather(box.repo, request)).recipe.packages.requirements


def test_a_use_that_may_not_run_moves_only_toward_the_authors_release(box):
    box.publish("hub", "0.1", "ancient = 1", date="2015-01-01")
    box.publish("hub", "0.5", OLD, date="2021-01-01")
    box.install("hub", "1.0", NEW, date="2024-01-01")
    assert box.repairs(box.plan(), no_name("old", fatal=False)) == ["hub<=0.5"]
    assert box.repairs(box.plan(), no_name("ancient", fatal=False)) == []


def test_a_keyword_argument_that_is_gone(box):
    for version, arguments in (("0.4", "verify=False"), ("0.5", "*, verify"), ("1.0", "")):
        code = {"hub/__init__.py": "from .api import run", "hub/api.py": f"def run({arguments}): 0"}
        (box.install if version == "1.0" else box.publish)("hub", version, code)
    plan = box.plan("import hub as h\nh.run(verify=True)\n")
    detail = "TypeError: run() got an unexpected keyword argument 'verify'"
    assert box.repairs(plan, {"kind": "error", "line": 2, "detail": detail}) == ["hub<=0.5"]


def test_an_asserted_version_is_a_requirement(box):
    box.publish("hub", "0.3.2", "")
    box.install("hub", "1.0", "")
    plan = box.plan("import hub\nassert hub.__version__ == '0.3.2'\n")
    problem = {"kind": "error", "line": 2, "detail": "AssertionError: "}
    assert box.repairs(plan, problem) == ["hub==0.3.2"]


def test_an_error_in_a_dependency_moves_it_past_the_statement_that_raised(box):
    box.install("torch", "2.1.2", "def f(a): raise ValueError", date="2023-12-01")
    box.publish("user", "0.9", "", date="2019-01-01")
    box.install("user", "1.0", "import torch\ntorch.f(1)")
    box.publish("user", "1.1", "import os, torch\nif os:\n  torch.f( 1 )")
    box.publish("user", "1.2", "import torch\ntorch.f(2)")
    stack = "".join(f'File "{box.site}/{n}/__init__.py", line 2\n' for n in ("user", "torch"))
    problem = {"kind": "error", "detail": "ValueError: no", "traceback": stack}
    assert box.repairs(box.plan(), problem) == ["user>=1.2,<1.3"]
    assert box.repairs(box.plan(), problem | {"detail": "OSError: no"}) == []
    box.install("user", "1.0", "import torch\nraise ValueError('no')")
    assert box.repairs(box.plan(), problem) == []


@pytest.mark.parametrize(("tag", "expected"), [("linux", ["db>=1.1,<1.2"]), ("manylinux1", [])])
def test_what_was_compiled_here_and_does_not_load_moves_to_a_wheel(box, tag, expected):
    box.install("db", "0.98", "import db.c")
    (box.site / "db-0.98.dist-info/WHEEL").write_text(f"Tag: cp310-cp310-{tag}_x86_64\n")
    box.publish("db", "1.0", "", sdist=True)
    for version in ("1.1", "1.2"):
        box.publish("db", version, "")
    stack = f'File "{box.site}/db/__init__.py", line 1\n'
    problem = {"kind": "error", "detail": "VerificationError: no", "traceback": stack}
    assert box.repairs(box.plan("", "db==0.98"), problem) == expected


@pytest.mark.parametrize(("date", "expected"), [("2019", ["points>=2.0,<2.1"]), ("2023", [])])
def test_a_far_older_package_moves_to_the_time_of_the_one_that_calls_it(box, date, expected):
    source = "try: from points import f\nexcept: from stdlib import f\nimport idle\nf().select()"
    box.install("user", "1.0", source, date="2024-06-01")
    for name in ("idle", "points"):
        box.install(name, "1.0", "", date=f"{date}-01-01")
        box.publish(name, "2.0", "", date="2024-01-01")
        box.publish(name, "3.0", "", date="2025-01-01")
    stack = f'File "{box.site}/user/__init__.py", line 4\n'
    problem = {"kind": "error", "detail": "AttributeError: select", "traceback": stack}
    assert box.repairs(box.plan("", "points==1.0"), problem) == expected
    assert box.repairs(box.plan("", "points==1.0", strict=True), problem) == []


def test_a_package_that_only_called_the_repos_code_is_not_blamed(box):
    box.install("layers", "1.0", "call()", date="2024-06-01")
    box.publish("layers", "2.0", "", date="2025-01-01")
    plan, stack = box.plan("", "layers"), f'File "{box.site}/layers/__init__.py", line 1\n'
    problem = {"kind": "error", "detail": "TypeError: no", "traceback": stack}
    assert box.repairs(plan, problem) == ["layers>=2.0,<2.1"]
    (model := Path(plan.repo, "model.py")).write_text("1 + None")
    problem["traceback"] += f'File "{model}", line 1\n'
    assert box.repairs(plan, problem) == []


@pytest.mark.parametrize(
    ("detail", "expected"),
    [
        ("ImportError: libusb-1.0.so.0: cannot open shared object file", ["libusb"]),
        ("TypeError: Descriptors cannot be created directly.", ["protobuf<3.21"]),
        (
            "TypeError: avoid it or install the `eval_type_backport` package.",
            ["eval-type-backport"],
        ),
        ("ImportError: This needs a reader. Run `pip install rare-reader`.", ["rare-reader"]),
        ("ImportError: Run `pip install git+https://example.org/a`.", []),
        ("ImportError: numpy.core.multiarray failed to import", []),  # it is below 2 already
    ],
)
def test_an_error_that_the_knowledge_explains(box, detail, expected):
    box.install("numpy", "1.26.0", "")
    assert box.repairs(box.plan(), {"kind": "error", "detail": detail}) == expected


def test_an_absent_numpy_is_not_taken_for_numpy_2(box):
    detail = "ImportError: numpy.core.multiarray failed to import"
    problem = {"kind": "error", "detail": detail, "importer": "torch"}
    (found,) = box.changes(box.plan(), problem)
    assert found == Repair("numpy<2", "torch needs numpy, which is not installed")


def test_a_module_comes_from_the_extra_whose_files_hold_it(box):
    extras = ('runtime; extra == "a"', 'engine>=2; extra == "b"', 'absent; extra == "c"')
    box.install("user", "1.0", "import runtime", *extras)
    box.publish("runtime", "1.0", {"other.py": ""})
    box.publish("engine", "2.0", {"runtime/__init__.py": ""})
    assert box.repairs(box.plan(), no_module("runtime", **inside(box, "user"))) == ["engine>=2"]


def test_a_known_module_needs_no_look_up(box):
    assert box.repairs(box.plan(), no_module("yaml")) == ["pyyaml"]
    assert box.server.paths == []


@pytest.mark.parametrize(("module", "suggested"), [("rare", ["envsolve add rare"]), ("utils", [])])
def test_a_name_alone_is_only_suggested(box, module, suggested):
    for version in ("1.0", "1.1"):
        box.publish(module, version, OLD)
    found = box.suggested(box.plan(f"from {module} import old"), no_module(module))
    assert [finding.fix for finding in found] == suggested


def test_an_unrelated_packages_extra_is_only_suggested(box):
    box.install("user", "1.0", "", 'rare-kit; extra == "all"')
    box.publish("rare-kit", "1.0", {"rare.py": OLD})
    assert box.suggested(box.plan(), no_module("rare"))[0].fix == "envsolve add rare-kit"


@pytest.mark.parametrize("module", ["rare", "addict"])
@pytest.mark.parametrize(
    "files",
    [
        {"third_party/NAME/__init__.py": ""},
        {".gitignore": "*.pyc\r\n/NAME/\r\n"},
        {"src/.gitignore": "NAME.py", "src/main.py": ""},
        {".gitmodules": '[submodule "x"]\n path = deps/NAME\n url = ../x'},
    ],
)
def test_the_repo_s_own_module_is_never_fetched(box, make_repo, module, files):
    box.publish(module, "1.0", OLD)
    plan = box.plan()
    make_repo({k.replace("NAME", module): v.replace("NAME", module) for k, v in files.items()})
    error = f"ModuleNotFoundError: No module named '{module}'"
    (found,) = box.suggested(plan, no_module(module, detail=error))
    assert "the authors' own" in found.summary
    assert found.fix == f"envsolve add {module}"


def test_a_packages_own_folder_of_logs_does_not_hide_it(box, make_repo):
    plan = box.plan()
    make_repo({".gitignore": "wandb/", "utils/wandb.py": "import wandb\nwandb.init()"})
    assert box.repairs(plan, no_module("wandb")) == ["wandb"]


@pytest.mark.parametrize(("name", "expected"), [("einops", ["einops"]), ("it", [])])
def test_a_word_in_an_error_is_no_package(box, name, expected):
    problem = {"kind": "error", "detail": f"ImportError: please pip install {name} first"}
    assert box.repairs(box.plan(), problem) == expected


def test_a_conflict_is_repaired_only_inside_the_plan_s_limits(box):
    for version in ("1.20.0", "2.0.0"):
        box.publish("numpy", version, "")
    box.install("numpy", "1.26.0", "")
    conflict = {"kind": "conflict", "importer": "user", "owner": "numpy"}
    assert box.repairs(box.plan(), conflict | {"requirement": "numpy<1.21"}) == ["numpy<1.21"]
    assert box.repairs(box.plan(), conflict | {"requirement": "numpy>=2"}) == []


def test_an_index_that_fails_is_a_warning(box):
    box.install("hub", "1.0", NEW)
    box.server.about["hub-1.0-py3-none-any.whl"]["yanked"] = 3
    assert box.repairs(box.plan(), no_name("old")) == []
    assert "cannot read" in box.said[-1]


@pytest.mark.parametrize(
    ("files", "has"),
    [
        ({"p/__init__.py": "from .a import *", "p/a.py": "from p.b import *", "p/b.py": "x=1"}, 1),
        ({"p/__init__.py": "from .a import *", "p/a.py": "__all__ = ['y']\nx = y = 1"}, 0),
        ({"p/__init__.py": "from .a import *", "p/a.py": "from . import *"}, 0),
        ({"p/__init__.py": "try:\n  from q import y as x\nexcept: pass"}, 1),
        ({"p/__init__.py": "LAZY = {'a': ['x']}"}, 1),
        ({"p/__init__.py": "", "p/__init__.pyi": "from .a import x"}, 1),
        ({"p/__init__.py": "def f():\n  x = 'x'\n# x"}, 0),
        ({"p/__init__.py": "from ._c import *", "p/_c.abi3.so": "\0x\0"}, 1),
        ({"p/__init__.py": "from ._c import *", "p/_c.abi3.so": "\0max\0"}, 0),
        ({"p/x/y.py": ""}, 1),
        ({"p.py": "print 'x'"}, 0),
    ],
)
def test_what_files_define(files, has):
    code = Code({path: lambda text=text: io.BytesIO(text.encode()) for path, text in files.items()})
    assert code.has(Need("p", "x")) == has


@given(st.lists(st.integers(0, 19), min_size=3, max_size=3))
def test_the_near_end_of_any_run_of_releases_is_found(numbers):
    installed, (first, last) = numbers[0], sorted(numbers[1:])
    releases = [Release(Version(str(n)), Link("", "")) for n in range(20)]
    inside = lambda release: first <= release.version.major <= last  # noqa: E731
    if not first <= installed <= last:
        found = nearest(releases, Version(str(installed)), inside, None)
        assert found.version.major == (last if last < installed else first)


@pytest.mark.parametrize(
    ("problem", "extras"),
    [
        (no_module("op"), ["ops"]),
        (no_name("op", module="ops", owner=""), ["ops"]),
        (no_name("other", module="op", owner=""), []),
        (no_module("op", fatal=False), []),
    ],
)
def test_a_build_that_seemed_optional_comes_once_a_script_stops_for_it(box, problem, extras):
    (box.repo / "ops").mkdir()
    (box.repo / "ops/setup.py").write_text(SETUP)
    (box.repo / "ops/op.cu").write_text(KERNEL)
    plan = box.plan("import torch\ntry:\n    import op\nexcept ImportError:\n    pass\n")
    assert [item.name for item in plan.left_out] == ["ops"]
    assert [c.name for c in box.changes(plan, problem) if isinstance(c, Extra)] == extras
