"""Each kind of build, from the scan to the import, in a real venv with gcc. nvcc is a stand-in."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import msgspec
import pytest

from envsolve.model.project import Evidence, LocalPackage, Needs, Project
from envsolve.model.project.needs import Command
from envsolve.scanning.builds import read_builds
from envsolve.scanning.tree import Tree
from envsolve.setup.artefacts import Artefacts
from envsolve.solver.installs import installs_of
from tests.setup import step as steps
from tests.support import REPO, program, resolved

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
SITE = "lib/python{}.{}/site-packages".format(*sys.version_info)
HEAD = "from setuptools import Extension, setup\n"
SETUP = HEAD + "setup(name='op', ext_modules=[Extension('op', ['op.c'])])\n"
ANSWER = "int answer(void) { return 42; }\n"
# Compiles CUDA as C, and leaves out the options that gcc does not know.
NVCC = """[ "$1" != --version ] || exit 0
echo "$*" >>"${0%/*}/calls"; words=()
while [ $# != 0 ]; do
  case $1 in -ccbin) shift ;; -gencode=* | -std=* | -Xcompiler*) ;;
    *.cu) words+=(-x c "$1" -x none) ;; *) words+=("$1") ;; esac; shift
done; exec /usr/bin/env gcc "${words[@]}"
"""
TORCH = """import json, os, pathlib
def load(name, build_directory=None, **more):
    folder = build_directory or os.path.join(os.environ["TORCH_EXTENSIONS_DIR"], name)
    assert not os.path.exists(os.path.join(folder, "lock"))
    pathlib.Path(folder, name + ".so").write_text(json.dumps(more["sources"]))
    assert name != "bad", "the compiler failed"
    return os.path.join(folder, name + ".so")
load_inline = load
"""


def module(value="42", head="", name="op"):
    return f"""#include <Python.h>
{head}
static struct PyModuleDef def = {{PyModuleDef_HEAD_INIT, "{name}"}};
PyMODINIT_FUNC PyInit_{name}(void) {{
  PyObject *m = PyModule_Create(&def);
  PyModule_AddIntConstant(m, "value", {value});
  return m;
}}
"""


def command(kind, path, *arguments, **more):
    return Command(kind=kind, path=path, arguments=arguments, evidence=Evidence("R", 1), **more)


class Built:
    def __init__(self, tmp_path, make_repo, prefix="env"):
        self.make_repo, self.prefix = make_repo, tmp_path / prefix
        self.repo, self.state = make_repo(REPO), self.prefix / "envsolve"
        resolved(self.repo, "--sources", "pypi,conda-forge")
        for name in REPO:
            (self.repo / name).unlink()
        venv.create(self.prefix, symlinks=True)
        self.state.mkdir()
        (self.prefix / SITE / "tools.pth").write_text(sysconfig.get_path("purelib"))
        (self.prefix / "cuda/include").mkdir(parents=True)
        program(self.prefix / "cuda/bin/nvcc", NVCC)
        self.env = {
            "PATH": f"{self.prefix}/bin:{os.environ['PATH']}",
            "CUDA_HOME": str(self.prefix / "cuda"),
            "TORCH_EXTENSIONS_DIR": str(self.state / "jit"),
            "CFLAGS": "-O0",
            "XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"],
        }

    def plan(self, files, *commands, packages=()):
        local = tuple(LocalPackage(path=p, evidence=Evidence("R", 1)) for p in packages)
        needs = Needs(commands=commands, local_packages=local)
        builds = read_builds(Tree(self.make_repo(files)), needs)
        installs = installs_of(Project(root="", needs=needs, builds=builds), "linux-64")
        jit = [call for e in builds.extensions for call in e.jit]
        file = self.repo / ".envsolve/envsolve.json"
        plan = json.loads(file.read_text())
        plan["recipe"] |= msgspec.to_builtins({"installs": installs, "jit": jit})
        file.write_text(json.dumps(plan))
        return installs

    def python(self, *words, folder=".", ok=True, **env):
        return self.run([self.prefix / "bin/python", *words], folder, ok, env)

    def run(self, words, folder, ok, env):
        done = subprocess.run(
            words, cwd=self.repo / folder, env=self.env | env, capture_output=True, text=True
        )
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        return done

    def step(self, name="build", *words, ok=True, **env):
        return self.run(self.command(name, *words), ".", ok, env)

    def command(self, *words):
        return steps.command(self.repo / ".envsolve", self.prefix, *words)

    def files(self):
        return json.loads(self.step("libraries").stdout)

    def __call__(self, files, *commands, **more):
        self.plan(files, *commands, **more)
        return self.step()

    def value(self, name="op", folder="."):
        code = f"import {name} as m; print(m.value)"
        return int(self.python("-c", code, folder=folder).stdout)

    def libraries(self):
        return [name for found in self.files() for name in found]

    def nvcc_calls(self):
        return (self.prefix / "cuda/bin/calls").read_text().splitlines()


@pytest.fixture
def built(tmp_path, make_repo):
    return Built(tmp_path, make_repo)


def test_pip_installs_a_folder_and_the_library_is_placed_in_its_package(built):
    script = "setup(name='p', packages=['p'], ext_modules=[Extension('p.op', ['op.c'])])"
    built({"setup.py": HEAD + script, "op.c": module(), "p/__init__.py": ""})
    assert (built.value("p.op", folder="p/.."), built.value("p.op", folder="..")) == (42, 42)
    assert built.libraries() == ["p.op"]
    left = {path.relative_to(built.repo).parts[0] for path in Artefacts(built.repo).intact()}
    assert left == {"p", "p.egg-info"}


@pytest.mark.parametrize(
    ("files", "module"),
    [
        ({"a/__init__.py": "value = 1", "conf/b.yaml": ""}, ""),
        ({"a/__init__.py": "value = 1"}, "a"),
        (
            {"a.py": "value = 1", "b/c": "", "d/e": "", "setup.cfg": "[options]\npy_modules=a"},
            "a",
        ),
    ],
)
def test_a_script_that_lists_no_packages_installs(built, files, module):
    built({"setup.py": HEAD + "setup(name='p')", **files}, packages=["."])
    assert list((built.prefix / SITE).glob("p-*.dist-info"))
    assert not module or built.value(module, folder="..") == 1


def test_another_script_from_another_folder_with_the_authors_options_and_variables(built):
    script = """import os, sys
from distutils.core import Extension, setup
from settings import NAME
sys.argv.remove("--fast")
macros = [("V", os.environ["V"])]
setup(name="op", ext_modules=[Extension(NAME, ["lib/op.c"], define_macros=macros)])
"""
    files = {"lib/make_op.py": script, "lib/op.c": module("V"), "settings.py": "NAME = 'op'"}
    run = command("script", "lib/make_op.py", "install", "--user", "--fast", env=(("V", "7"),))
    built(files, run)
    assert (built.value(folder=".."), built.libraries()) == (7, ["op"])


def test_with_no_instructions_the_folder_and_the_place_are_inferred(built):
    script = SETUP.replace("op.c", "ops/op.c")
    built({"ops/build_op.py": script, "ops/op.c": module(), "ops/use.py": "from .op import value"})
    assert built.value("ops.use") == 42


def test_a_script_that_calls_setup_twice_installs_both(built):
    script = SETUP + SETUP.removeprefix(HEAD).replace("'op", "'two")
    built({"setup.py": script, "op.c": module(), "two.c": module("7", name="two")})
    assert (built.value(folder=".."), built.value("two", folder="..")) == (42, 7)
    assert sorted(built.libraries()) == ["op", "two"]


def test_develop_makes_the_folder_importable(built):
    files = {"lib/make.py": SETUP, "lib/op.c": module(), "lib/plain.py": "from op import value"}
    built(files, command("script", "lib/make.py", "develop", folder="lib"))
    assert built.value("plain") == 42


def test_in_place_a_committed_module_is_kept_and_the_new_one_is_loaded(built):
    files = {"setup.py": SETUP, "op.c": module(), f"op{SUFFIX}": "PyInit_op, for another torch"}
    built(files, command("script", "setup.py", "build_ext", "--inplace"))
    assert (built.value(), built.libraries()) == (42, ["op"])
    assert (built.repo / f"op{SUFFIX}").read_text() == files[f"op{SUFFIX}"]
    assert not list((built.prefix / SITE).glob("op*"))

    (built.repo / f"op{SUFFIX}").unlink()
    built({"op.c": module("43")}, command("script", "setup.py", "build_ext", "--inplace"))
    assert built.value() == 43
    assert Artefacts(built.repo).intact() == [built.repo / f"op{SUFFIX}"]


@pytest.mark.parametrize(
    "modules", ["cythonize('*.pyx')", "[Extension('op', ['op.c'])]"], ids=["pattern", "c-file"]
)
def test_stale_cython_output_is_made_anew_and_put_back(built, modules):
    script = f"from Cython.Build import cythonize\nsetup(name='op', ext_modules={modules})"
    pyx = 'cdef extern from "numpy/numpyconfig.h":\n    int NPY_SIZEOF_INT\nvalue = NPY_SIZEOF_INT'
    stale = "/* Generated by Cython 0.25.2 */\n#error for Python 3.6\n"
    files = {"setup.py": HEAD + script, "op.pyx": pyx, "op.c": stale}
    built(files, command("script", "setup.py", "build_ext", "-i"))
    assert (built.value(), (built.repo / "op.c").read_text()) == (4, stale)


@pytest.mark.skipif(not shutil.which("swig"), reason="needs swig")
@pytest.mark.parametrize("source", ["op_wrap.c", "op.i"])
def test_swig_makes_its_wrapper(built, source):
    script = f"setup(name='op', ext_modules=[Extension('_op', ['{source}'])])"
    files = {"setup.py": HEAD + script, "op.i": "%module op\n%constant int value = 42;"}
    built(files, command("script", "setup.py", "build_ext", "-i"))
    assert built.value() == 42
    assert read_builds(Tree(built.repo), Needs()).conda_packages == ("swig",)


MAKEFILE = """CUDA_PATH := /usr/local/cuda-9.0
ARCH = -gencode arch=compute_35,code=sm_35 -arch=sm_30
libk.a: k.o
\tar rcs $@ $^
%.o: %.cu
\t$(CUDA_PATH)/bin/nvcc -std=c++11 $(ARCH) -ccbin=g++-4.9 -Xcompiler -fPIC -c $< -o $@
"""


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_makefile_gets_the_plans_tools_and_its_library_is_linked(built):
    script = SETUP.replace("['op.c']", "['op.c'], extra_objects=['src/libk.a']")
    files = {"setup.py": script, "op.c": module("answer()", "int answer(void);")}
    files |= {"src/Makefile": MAKEFILE, "src/k.cu": ANSWER, "src/k.o": "for sm_35"}
    installs = built.plan(files)
    assert [(i.kind, i.after) for i in installs] == [("make", ()), ("pip", ("src",))]
    built.step()
    assert built.value() == 42
    Artefacts(built.repo).withdraw(bool)
    assert (built.repo / "src/k.o").read_text() == "for sm_35"
    words = built.nvcc_calls()[0].split()
    assert [w for w in words if "sm_" in w] == ["-gencode=arch=compute_86,code=sm_86"]
    assert words[words.index("-ccbin") + 1] == shutil.which("g++") and "-std=c++17" in words


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_makefile_runs_its_script_and_deletes_nothing_for_good(built):
    recipe = "gcc-4.8 -shared k.c -o libk.so; python3.5 setup.py build_ext --inplace; rm -r build"
    files = {"Makefile": f"all:\n\t{recipe}\n", "k.c": ANSWER, "setup.py": SETUP}
    files |= {"op.c": module(), "build/notes.txt": "mine"}
    assert [i.kind for i in built.plan(files, command("make", ".", "clean", "-j8"))] == ["make"]
    built.step()
    assert (built.value(), sorted(built.libraries())) == (42, ["libk", "op"])
    assert (built.repo / "build/notes.txt").read_text() == "mine"


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_recipe_that_needs_root_is_not_run_and_later_builds_still_are(built):
    program(built.prefix / "bin/sudo", f"touch {built.repo}/ran")
    files = {"a/Makefile": "all:\n\tgcc -c k.c && sudo cp k.o here\n", "a/k.c": ANSWER}
    built.plan(files | {"b/make.py": SETUP, "b/op.c": module()}, command("make", "a"))
    errors = built.step(ok=False).stderr
    assert "does not run sudo" in errors and "did not build: a;" in errors
    assert built.value() == 42 and not (built.repo / "ran").exists()


def test_a_program_links_a_library_of_torch_s_wheels_that_needs_another(built):
    wheel = built.prefix / SITE / "nvidia/cublas/lib"
    wheel.mkdir(parents=True)
    (wheel / "lt.c").write_text(ANSWER)
    (wheel / "blas.c").write_text("int answer(void); int blas(void) { return answer(); }")
    script = "gcc -shared lt.c -o liblt.so.13; gcc -shared blas.c -L. -l:liblt.so.13 -o libblas.so"
    subprocess.run(["sh", "-ec", script], cwd=wheel, check=True)
    line = command("compile", "make.sh", "gcc", "main.c", f"-L{wheel}", "-lblas", "-o", "main")
    built({"main.c": "int blas(void); int main(void) { return blas(); }", "make.sh": ""}, line)
    assert (built.repo / "main").exists()


def test_bare_compiler_lines(built):
    nvcc = ("/usr/local/cuda-8.0/bin/nvcc", "-c", "*.cu", "-o", "out/k.o", "-arch", "sm_52")
    link = ("g++", "-shared", "out/k.o", "-o", "k.so", "-L/usr/local/cuda-8.0/lib64")
    lines = [command("compile", "ops/make.sh", *words, folder="ops") for words in (nvcc, link)]
    built({"ops/k.cu": ANSWER}, *lines)
    code = "import ctypes; print(ctypes.CDLL('ops/k.so').answer())"
    assert (built.python("-c", code).stdout, built.libraries()) == ("42\n", ["k"])
    assert "sm_52" not in built.nvcc_calls()[0] and "sm_86" in built.nvcc_calls()[0]


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_cmake_builds_in_the_authors_folder_despite_their_cache(built):
    lists = "cmake_minimum_required(VERSION 3.10)\nproject(k C)\nadd_library(k SHARED k.c)\n"
    cache = "CMAKE_HOME_DIRECTORY:INTERNAL=/home/author/k\n"
    files = {"k/CMakeLists.txt": lists + "add_definitions(-DV=${V})", "k/out/CMakeCache.txt": cache}
    built(
        files | {"k/k.c": ANSWER.replace("42", "V")}, command("cmake", "k", "-DV=5", folder="k/out")
    )
    code = "import ctypes; print(ctypes.CDLL('k/out/libk.so').answer())"
    assert (built.python("-c", code).stdout, built.libraries()) == ("5\n", ["libk"])
    assert (built.repo / "k/out/CMakeCache.txt").read_text() == cache


def test_a_relative_include_is_found_from_any_folder(built):
    script = """import os, subprocess
subprocess.check_call(["gcc", "-fsyntax-only", os.path.abspath("op.c")], cwd="/")  # as ninja does
setup(name="op", ext_modules=[Extension("op", ["op.c"], include_dirs=["my inc"])])"""
    built({"ops/make.py": HEAD + script, "ops/op.c": "#include <a.h>\n", "ops/my inc/a.h": ""})
    (built.repo / "ops/my inc/a.h").unlink()
    assert "a.h" in built.step(ok=False).stderr


def test_a_version_is_made_up_only_where_nothing_tells_one(built):
    script = HEAD + "import os\nprint('version', os.getenv('SETUPTOOLS_SCM_PRETEND_VERSION'))"
    built.plan({"setup.py": script}, command("script", "setup.py", "--x"), packages=["."])
    assert "version 0.0.0" in built.step().stderr
    shutil.rmtree(built.state / "work")
    assert "version 3" in built.step(SETUPTOOLS_SCM_PRETEND_VERSION="3").stderr
    (built.repo / "PKG-INFO").touch()
    shutil.rmtree(built.state / "work")
    assert "version None" in built.step().stderr


def test_jit_calls_are_compiled_ahead_despite_an_old_lock(built, make_repo):
    make_repo(
        {"torch/utils/cpp_extension.py": TORCH, "../../../envsolve/jit/a/lock": ""}, f"env/{SITE}"
    )
    calls = "load('a', ['k.cu'])\nload('b', ['k.cu'], build_directory='out')"
    built.plan({"op.py": f"from torch.utils.cpp_extension import load\n{calls}", "k.cu": ""})
    built.step("build")
    assert json.loads((built.state / "jit/a/a.so").read_text()) == [str(built.repo / "k.cu")]
    assert Artefacts(built.repo).intact() == [built.repo / "out/b.so"]


def run_for_its_jit_call(built, make_repo, script):
    make_repo({"torch/utils/cpp_extension.py": TORCH}, f"env/{SITE}")
    head = "from torch.utils.cpp_extension import load\nfrom .names import NAME\n"
    files = {"ops/__init__.py": "", "ops/names.py": "NAME = 'a'", "out/old.txt": ""}
    built.plan(files | {"ops/op.py": f"{head}{script}\nopen('trained', 'w')"})
    file = built.repo / ".envsolve/envsolve.json"
    plan = json.loads(file.read_text())
    plan["recipe"] |= {"jit": [], "jit_files": [{"file": "ops/op.py", "line": 4, "functions": []}]}
    file.write_text(json.dumps(plan))


def test_a_file_is_run_as_far_as_its_jit_call(built, make_repo):
    call = "import lacking\nload(NAME, build_directory='out', sources=[])"
    run_for_its_jit_call(built, make_repo, call)
    first = built.step()
    assert "built when it is first used" in first.stderr and "Did not build" in first.stderr
    make_repo({"lacking.py": ""})
    built.step()
    assert Artefacts(built.repo).intact() == [built.repo / "out/a.so"]
    assert not (built.repo / "trained").exists()
    assert "Building" not in built.step().stderr


def test_a_jit_call_that_fails_in_its_file_fails_the_build(built, make_repo):
    call = "try: load('bad', build_directory='out', sources=[])\nexcept Exception: pass"
    run_for_its_jit_call(built, make_repo, call)
    assert "the compiler failed" in built.step(ok=False).stderr


def test_the_authors_library_in_a_jit_folder_is_not_taken_for_the_new_one(built, make_repo):
    make_repo({"torch/utils/cpp_extension.py": TORCH}, f"env/{SITE}")
    call = (
        "from torch.utils.cpp_extension import load\nload('b', ['PyInit_.cu'], build_directory='o')"
    )
    built.plan({"op.py": call, "PyInit_.cu": "", "o/b.so": "old"})
    built.step()
    assert "PyInit_.cu" in Path(built.step("jit-libraries").stdout.strip()).read_text()
    assert (built.repo / "o/b.so").read_text() == "old"


def test_a_script_that_runs_nvcc_itself_gets_the_plans(built):
    script = "import os\nos.system('nvcc -shared k.cu -o k.so -arch=sm_52')"
    built({"setup.py": script, "k.cu": ANSWER})
    assert built.libraries() == ["k"]
    assert "sm_52" not in built.nvcc_calls()[0] and "sm_86" in built.nvcc_calls()[0]


def test_flags_that_a_script_reads_from_a_file_are_fitted_to_the_plan(built):
    script = """import json, os
from setuptools.command.build_ext import build_ext
class BuildExtension(build_ext):
    def build_extensions(self):  # as torch's does without ninja
        self.compiler.src_extensions.append(".cu")
        self.compiler.compiler_so = [os.path.join(os.environ["CUDA_HOME"], "bin", "nvcc"), "-fPIC"]
        super().build_extensions()
op = Extension("op", ["op.cu"], extra_compile_args=json.load(open("flags.json")))
setup(name="op", ext_modules=[op], cmdclass={"build_ext": BuildExtension})"""
    flags = '["-gencode=arch=compute_35,code=sm_35", "-std=c++11"]'
    files = {"setup.py": HEAD + script, "op.cu": module(), "flags.json": flags}
    said = built(files, command("script", "setup.py", "build_ext", "-i")).stderr
    (call,) = built.nvcc_calls()
    assert built.value() == 42 and "sm_35" not in call and "code=sm_86" in call
    assert "in place of -gencode=arch=compute_35,code=sm_35 -std=c++11" in said


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_shared_library_of_the_repo_is_found_when_its_user_is_loaded(built):
    script = SETUP.replace("['op.c']", "['op.c'], libraries=['k'], library_dirs=['k']")
    files = {"setup.py": script, "op.c": module("answer()", "int answer(void);"), "k/k.c": ANSWER}
    makefile = "SHELL = /bin/sh\nlibk.so:\n\tgcc-4.8 -shared k.c -o libk.so"
    built(files | {"k/Makefile": makefile}, command("script", "setup.py", "build_ext", "-i"))
    assert built.value() == 42


def test_modules_of_one_name_are_told_apart_by_their_folders(built):
    files = {"a/setup.py": SETUP, "a/op.c": module(), "b/setup.py": SETUP, "b/op.c": module()}
    built(files, *(command("script", f"{f}/setup.py", "build_ext", "-i", folder=f) for f in "ab"))
    found = [modules["op"] for modules in built.files()]
    assert found == [str(built.repo / folder / f"op{SUFFIX}") for folder in "ab"]


def test_c_stays_c_and_an_editable_build_keeps_its_objects_and_sees_a_changed_header(built):
    script = """import os
from setuptools.command.build_ext import build_ext
class BuildExtension(build_ext):
    def build_extensions(self):  # as torch's does with ninja
        self.compiler.compiler_so[0] = os.environ.get("CXX", "g++")
        super().build_extensions()
setup(name="op", ext_modules=[Extension("op", ["op.c"])], cmdclass={"build_ext": BuildExtension})"""
    files = {"setup.py": HEAD + script, "op.c": module("class", '#include "a.h"')}
    built(files | {"a.h": "int class = 1;"}, command("script", "setup.py", "develop"))
    assert built.value() == 1 and list(built.state.glob("build/*/objects/op.o"))
    for value in (2, 3):
        built({"a.h": f"int class = {value};"}, command("script", "setup.py", "build_ext", "-i"))
    assert built.value() == 3


def test_no_copy_is_placed_outside_the_repo(built, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (built.repo / "link").symlink_to(tmp_path / "elsewhere")
    built({"make.py": SETUP, "op.c": module(), "a.py": "from .link import op\nfrom .. import op"})
    assert built.value() == 42 and not [*tmp_path.glob("op*"), *tmp_path.glob("elsewhere/*")]


def test_a_missing_program_is_named(built):
    built.plan({"Makefile": "all:\n\tgcc -c k.c", "k.c": ""}, command("make", "."))
    tools = {"CC": shutil.which("gcc"), "CXX": shutil.which("g++"), "PATH": str(built.prefix)}
    assert "it needs make" in built.step(ok=False, **tools).stderr


def test_a_submodule_with_an_ssh_address_is_tried_over_https(built):
    file = built.repo / ".envsolve/envsolve.json"
    plan = json.loads(file.read_text())
    plan["sources"].append("vendor")
    plan["recipe"]["submodules"] = [{"path": "lib", "url": "git@example.invalid:a/lib"}]
    file.write_text(json.dumps(plan))
    https = "url.https://example.invalid/.insteadOf=git@example.invalid:"
    clone = f'[ "$2" = {https} ] && mkdir "${{@: -1}}"'
    program(built.prefix / "bin/git", f"[[ $* == *rev-list* ]] || {{ {clone}; }}")
    built.step("submodules")
    assert (built.repo / "lib").is_dir()


def test_only_what_changed_is_built_again(built):
    files = {"a/setup.py": SETUP, "a/op.c": module(), "b/setup.py": SETUP, "b/op.c": module()}
    built(files, *(command("script", f"{f}/setup.py", "build_ext", "-i", folder=f) for f in "ab"))

    def rebuilt(*only):
        done = built.step("build", *only)
        return [line.split()[-1] for line in done.stderr.splitlines() if "==> Building" in line]

    assert rebuilt() == []
    (built.repo / "a/op.c").write_text(module() + "// edited\n")
    (built.repo / f"b/op{SUFFIX}").unlink()
    assert (rebuilt("b"), rebuilt()) == (["b"], ["a"])


def test_a_second_setup_call_installs_a_package_that_is_not_named_like_its_folder(built):
    script = SETUP + "setup(name='net', packages=['net'], package_dir={'net': 'src'})\n"
    files = {"setup.py": script, "op.c": module(), "src/__init__.py": "from op import value"}
    built(files, command("script", "setup.py", "install"))
    assert built.python("-c", "import net; print(net.value)", folder="..").stdout == "42\n"
