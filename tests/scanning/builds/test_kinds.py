"""From a repo and its README to the builds of a plan."""

import subprocess

import msgspec
import pytest

from envsolve import scan
from envsolve.model.plan.builds import Install
from envsolve.model.values import digest
from envsolve.solver.installs import installs_of

SETUP = "from setuptools import Extension, setup\nsetup(ext_modules=[Extension('op', ['op.cu'])])"
OP = {"ops/op.cu": "", "train.py": "import op"}


@pytest.fixture
def installs(make_repo):
    def run(files, *commands, platform="linux-64"):
        readme = "# P\n## Install\n```\n" + "\n".join(commands) + "\n```\n"
        return installs_of(scan(make_repo(files | {"README.md": readme})), platform)

    return run


def test_the_authors_order_and_variables_hold_but_not_their_toolchain(installs):
    files = {f"{name}/setup.py": SETUP.replace("'op'", f"'{name}'") for name in "ab"}
    export = "export FAST=1 CC=gcc-5 CUDA_HOME=/usr/local/cuda-9 CXXFLAGS=-std=c++11"
    commands = (export, "cd b && python setup.py install", "cd ../a && python setup.py develop")
    first, second = installs(files | {"a/op.cu": "", "b/op.cu": ""}, *commands)
    assert (first.path, first.editable, second.path, second.editable) == ("b", False, "a", True)
    assert (first.env, second.after) == ((("FAST", "1"),), ())


def test_a_script_with_no_extension_runs_from_the_authors_folder(installs):
    files = {"pkg/setup.py": "from setuptools import setup\nsetup()", "train.py": "import pkg"}
    (install,) = installs(files, "python pkg/setup.py develop")
    assert (install.kind, install.file, install.folder) == ("setup", "pkg/setup.py", ".")


def test_the_platform_picks_among_a_scripts_variants(installs):
    files = OP | {"ops/setup_linux.py": SETUP, "ops/setup_windows.py": SETUP}
    assert [i.file for i in installs(files)] == ["ops/setup_linux.py"]
    assert [i.file for i in installs(files, platform="win-64")] == ["ops/setup_windows.py"]


def test_make_gets_only_goals_and_variables_that_are_safe(installs):
    makefile = "CUDA = /usr/local/cuda-8.0\nall:\n\techo\nlib: k.so\nk.so: k.cu\n\tnvcc $< -o $@\n"
    files = {"k/Makefile": makefile, "k/k.cu": "", "k/unused.cu": ""}
    (install,) = installs(files, "cd k", "make clean", "make lib FP16=1 HOME=/home/me install")
    assert install.options == ("lib", "FP16=1", "CUDA={cuda}")
    assert (install.modules, install.cuda) == (("k",), True)


def test_an_unmentioned_makefile_is_built_only_if_python_loads_its_library(installs):
    files = {"k/Makefile": "libkernel.so: k.cu\n\tnvcc -shared $< -o $@\n", "k/k.cu": ""}
    assert installs(files | {"train.py": "import torch"}) == ()
    loads = "import ctypes, torch\nctypes.CDLL('k/libkernel.so')"
    assert [i.kind for i in installs(files | {"train.py": loads})] == ["make"]


def test_a_pattern_rule_names_no_module(installs):
    makefile = "all: k.so\n%.so: %.cu\n\tnvcc -shared $< -o $@\n"
    (install,) = installs({"Makefile": makefile, "k.cu": ""}, "make")
    assert (install.modules, install.cuda) == (("k",), True)


def test_a_makefile_with_another_name(installs):
    files = {"Makefile.linux": "k.so: k.cu\n\tnvcc -shared $< -o $@\n", "k.cu": ""}
    (install,) = installs(files, "make -f Makefile.linux")
    assert (install.file, install.options) == ("Makefile.linux", ())


def test_a_makefile_whose_variables_multiply_is_read_quickly(installs):
    lines = [f"V{n} = " + f"$(V{n + 1}) " * 100 for n in range(50)]
    files = {"Makefile": "\n".join([*lines, "all:\n\tnvcc k.cu $(V0)"]), "k.cu": ""}
    assert [i.kind for i in installs(files, "make")] == ["make"]


def test_cmake_keeps_the_authors_options_but_not_their_paths(make_repo, installs):
    lists = "set(CMAKE_CUDA_COMPILER /usr/local/cuda/bin/nvcc)\nproject(op CUDA)\n"
    files = {"CMakeLists.txt": lists + "pybind11_add_module(${PROJECT_NAME} op.cu)", "op.cu": ""}
    configure = "cmake .. -DFAST=ON -DTorch_DIR=/home/me/torch -DCMAKE_CUDA_ARCHITECTURES=61"
    (install,) = installs(files, "mkdir out && cd out", configure, "make")
    assert (install.folder, install.options, install.modules) == ("out", ("-DFAST=ON",), ("op",))
    (hazard,) = scan(make_repo({})).builds.hazards
    assert hazard.edits[0].text == "$ENV{CUDA_HOME}"


def test_a_cffi_script_builds_in_place_what_it_compiles_by_hand(installs):
    script = """import os, cffi
os.system("nvcc -c op.cu -o op.o")
builder = cffi.FFI()
builder.set_source("op", "", extra_objects=["op.o"])
builder.compile()"""
    (install,) = installs(OP | {"ops/setup.py": script}, "cd ops", "python setup.py install")
    assert (install.kind, install.cuda, install.shells_out) == ("setup", True, True)


def test_a_zip_and_a_clone_give_the_same_builds(make_repo):
    files = {"lib/setup.py": SETUP, "lib/op.cu": "", "train.py": "import op", ".gitignore": "lib/"}
    clone, archive = make_repo(files, "clone"), make_repo(files, "zip")
    for arguments in (["init", "-q"], ["add", "-f", "."]):
        subprocess.run(["git", "-C", clone, *arguments], check=True)
    assert scan(archive).builds == scan(clone).builds
    assert [e.path for e in scan(archive).builds.extensions] == ["lib"]


def test_parts_of_the_toolkit_follow_from_headers_and_libraries(read):
    script = "setup(ext_modules=[CUDAExtension('op', ['op.cu'], libraries=['cuda'])])"
    builds = read({"setup.py": script, "op.cu": "#include <cuda_profiler_api.h>"})
    assert builds.conda_packages == ("cuda-driver-dev", "cuda-profiler-api")


def test_of_two_jit_calls_with_one_name_the_first_is_compiled_ahead(read):
    call = "from torch.utils.cpp_extension import load\nload('op', ['op.cu'], extra_cflags=[{!r}])"
    builds = read({"a.py": call.format("-O2"), "b.py": call.format("-O3"), "op.cu": ""})
    assert [len(e.jit) for e in builds.extensions] == [1, 0]


def test_a_module_that_was_moved_beside_its_script_is_placed_there(read):
    script = "setup(ext_modules=[CUDAExtension('inner._C', ['op.cu'])])"
    files = {"csrc/setup.py": script, "csrc/op.cu": "", "train.py": "from csrc import _C"}
    assert read(files).extensions[0].placements == (("_C", "csrc"),)


@pytest.mark.parametrize(
    ("kind", "released"),
    [
        ("pip", "d0ded9c35854b6db"),
        ("setup", "2db7ce17c80ba6d7"),
        ("make", "a42fe8200c1d38a5"),
        ("cmake", "559f50f31d21f021"),
        ("compile", "3dd893124eac6548"),
    ],
)
def test_a_build_keeps_the_digest_by_which_a_companion_counts_as_built(kind, released):
    build = msgspec.convert({"kind": kind, "path": "."}, Install)
    assert (build.kind, digest([build])) == (kind, released)
