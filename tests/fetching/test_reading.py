"""What `install` learns from a dependency's source, and keeps in the plan."""

import hashlib
import shutil

import pytest
from msgspec.structs import replace

from envsolve.output.plans import kept, patch_files
from tests import index
from tests.fetching.support import package
from tests.support import KERNEL, OLD_KERNEL

TOOL = "git+https://github.com/lab/tool.git"
PURE = {"setup.py": "from setuptools import setup\nsetup(name='tool')"}
UNPATCHABLE = KERNEL + "#include <THC/THCTensorRandom.h>\nvoid f() { THCudaTensor_uniform(0); }\n"


def test_an_sdist_that_imports_torch_is_found_by_reading_it(paper, pypi):
    kernel = OLD_KERNEL + "#include <glm/glm.hpp>\n"
    files = package("tool", kernel, ["einops>=0.3"], ["hatchling"])
    sdist = index.publish_sdist(pypi, "tool", "1.0", files | {"requirements-dev.txt": "flake8"})
    repo = paper("tool")
    assert (repo.plan.toolkit, repo.companions) == (None, {})
    plan = repo.read().plan
    source = repo.companions["tool"].source
    assert source.sha256 == hashlib.sha256(sdist.read_bytes()).hexdigest()
    assert plan.toolkit
    assert "glm" in plan.recipe.conda
    names = {package.name for package in plan.packages}
    assert {"einops", "hatchling"} <= names
    assert "flake8" not in names
    assert "tool" not in plan.recipe.packages.requirements
    assert b"TORCH_CHECK" in patch_files(plan)["companions/tool/01-op.cu.patch"]


@pytest.mark.parametrize("wheel", [False, True])
def test_what_an_installer_can_do_alone_stays_a_plain_requirement(paper, pypi, wheel):
    index.publish_sdist(pypi, "tool", "1.0", package("tool") if wheel else PURE)
    index.publish(pypi, "tool", "1.0", tag="py3-none-any" if wheel else "cp27-cp27m-win32")
    repo = paper("tool").read()
    assert (repo.companions, repo.plan.request.readings) == ({}, ())
    assert repo.plan.sources_read


def test_c_code_gets_a_compiler_and_no_toolkit(paper, pypi):
    setup = "from setuptools import *\nsetup(name='tool', ext_modules=[Extension('t', ['t.c'])])"
    index.publish_sdist(pypi, "tool", "1.0", {"setup.py": setup, "t.c": "int t;"})
    plan = paper("tool").read().plan
    assert (bool(plan.compiler), plan.toolkit) == (True, None)


def test_reading_overrules_the_guess_from_a_name(paper, upstream):
    upstream("lab/cuda-notes", "2022-01-01", PURE)
    repo = paper("git+https://github.com/lab/cuda-notes.git")
    assert repo.plan.toolkit
    assert "`envsolve install`" in " ".join(repo.plan.warnings)
    assert repo.read().plan.toolkit is None
    assert "`envsolve install`" not in " ".join(repo.plan.warnings)


@pytest.mark.parametrize(("ref", "place"), [("", 1), ("@v0.1", 0), ("@v0.3", 2)])
def test_the_ref_is_the_authors_or_else_that_of_their_date(paper, upstream, ref, place):
    commits = [
        upstream("lab/tool", day, PURE | {"day": day}, f"v0.{number}")
        for number, day in enumerate(("2022-01-01", "2023-06-30", "2023-07-01"), 1)
    ]
    source = paper(TOOL + ref).read().companions["tool"].source
    assert (source.commit, source.pinned) == (commits[place], f"tool @ {TOOL}@{commits[place]}")


def test_a_commit_that_cannot_build_gives_way_to_the_nearest_that_can(paper, upstream):
    upstream("lab/tool", "2020-01-01", package("tool", UNPATCHABLE))
    nearest = upstream("lab/tool", "2024-01-01", package("tool"))
    upstream("lab/tool", "2025-01-01", {"later": ""})
    repo = paper(TOOL).read()
    assert repo.companions["tool"].source.commit == nearest
    assert f"tool is taken at {nearest[:10]}" in " ".join(repo.plan.warnings)


def test_a_dependency_of_a_dependency_is_read_and_built_first(paper, upstream, pypi):
    upstream("lab/tool", "2022-01-01", package("tool", requires=["base"]))
    index.publish_sdist(pypi, "base", "1.0", package("base"))
    companions = paper(TOOL).read().companions
    assert list(companions) == ["base", "tool"]
    assert companions["tool"].after == ("base",)
    assert companions["base"].source


def test_resolve_keeps_what_was_read_and_needs_no_source_for_that(paper, upstream, tmp_path):
    upstream("lab/tool", "2022-01-01", package("tool", OLD_KERNEL))
    repo = paper(TOOL).read()
    shutil.rmtree(tmp_path / "github")
    read, repo.plan = repo.plan, kept(repo.solve(repo.plan.request), repo.plan)
    assert repo.read().plan == read
    other = kept(repo.solve(replace(read.request, gpu=("RTX 5090",))), read)
    assert (other.sources_read, other.recipe.packages.companions[0].source) == (False, None)


def test_a_lock_stays_valid_and_names_the_commit(paper, upstream):
    first = upstream("lab/tool", "2021-01-01", package("tool", requires=["einops"]))
    upstream("lab/tool", "2022-01-01", {"later": ""})
    repo = paper(TOOL)
    digest = repo.plan.digest
    repo.folder.mkdir()
    lines = f"# envsolve-input: {digest}\n# asked: tool @ {TOOL}\ntool @ {TOOL}@{first}\n"
    (repo.folder / "companions.lock").write_text(lines)
    assert repo.read().companions["tool"].source.commit == first
    assert repo.plan.digest == digest


@pytest.mark.parametrize("line", [TOOL + "@v9", TOOL + "#subdirectory=none", TOOL + ".gone"])
def test_what_cannot_be_fetched_is_told_and_tried_again_later(paper, upstream, line):
    upstream("lab/tool", "2022-01-01", PURE)
    repo = paper(f"tool @ {line}").read()
    assert "not read" in repo.told[-1]
    assert not repo.plan.sources_read


def test_a_page_that_lacks_the_wheel_gives_way_to_the_source(paper, pypi, tmp_path):
    index.publish_sdist(pypi, "tool", "1.0", package("tool"))
    pages = tmp_path / "pages/tool/cu121/torch2.1"
    wheel = index.wheel(pages, "tool", "1.0")
    with index.serve(tmp_path / "pages") as url:
        lines = f"-f {url}/tool/cu121/torch2.1/", "tool==1.0"
        assert paper(*lines).read().companions["tool"].wheel
        wheel.unlink()
        assert paper(*lines).read().companions["tool"].source


@pytest.mark.parametrize("name", ["tool", "basicsr"])
def test_an_optional_extension_of_a_dependency_stays_off(paper, pypi, name):
    files = package(name)
    files["setup.py"] = "import os\n" + files["setup.py"].replace(
        "[op]", "[op] if os.getenv('BUILD_CUDA_EXTENSIONS') == '1' else []"
    )
    index.publish_sdist(pypi, name, "1.0", files)
    repo = paper(name).read()
    (install,) = repo.companions[name].source.installs
    assert (repo.plan.toolkit, install.env, install.cuda) == (None, (), False)


@pytest.mark.parametrize(
    ("pins", "code", "flags", "kept"),
    [
        (40, "", {}, False),
        (3, "", {}, True),
        (40, "import tool", {}, True),
        (40, "", {"extra": ["tool"]}, True),
    ],
)
def test_what_only_a_dump_lists_is_not_compiled(paper, pypi, make_repo, pins, code, flags, kept):
    index.publish_sdist(pypi, "tool", "1.0", package("tool"))
    for number in range(pins):
        index.publish(pypi, f"filler{number}", "1.0")
    make_repo({"train.py": code})
    plan = paper("tool==1.0", *(f"filler{n}==1.0" for n in range(pins)), **flags).read().plan
    assert ("tool" in {package.name for package in plan.packages}) == kept
    assert ("tool" in {item.name for item in plan.left_out}) != kept
