import pytest
from msgspec.structs import replace

from envsolve.model.project import Needs, Span
from envsolve.scanning.builds import read_builds
from envsolve.scanning.tree import Tree
from tests.scanning.builds.conftest import IMPORTS

PLAIN = 'setup(name="op", ext_modules=[CUDAExtension("op", ["op.cu"])])\n'
NVCC = """
out = subprocess.check_output([CUDA_HOME + "/bin/nvcc", "-V"], universal_newlines=True).split()
major, minor = map(int, out[out.index("release") + 1].rstrip(",").split("."))
"""


def only(items):
    (item,) = items
    return item


def test_follows_aliases_wrappers_and_globs(read):
    script = """
        from torch.utils.cpp_extension import CUDAExtension as Ext
        def make(name):
            return Ext(f"pkg.{name}", sorted(glob.glob(os.path.join("src", name, "*.c*"))))
        setup(ext_modules=[make(name) for name in ("a", "b")])
    """
    files = {"src/a/k.cu": "", "src/b/k.cpp": "", "src/c/k.cu": ""}
    found = only(
        read({"lib/setup.py": script} | {f"lib/{p}": t for p, t in files.items()}).extensions
    )
    assert (found.package, found.modules) == ("lib", ("pkg.a", "pkg.b"))
    assert found.sources == ("lib/src/a/k.cu", "lib/src/b/k.cpp")


def test_cuda_extension_without_cuda_code_needs_a_toolkit(read):
    found = only(read({"setup.py": PLAIN.replace(".cu", ".cpp"), "op.cpp": ""}).extensions)
    assert (found.cuda, found.needs_toolkit) == (False, True)


def test_a_switch_of_any_name_replaces_the_gpu(read):
    script = """
        if torch.cuda.is_available() or os.getenv("I_MEAN_IT", "no") == "yes":
            setup(ext_modules=[CUDAExtension("op", ["op.cu"])])
        else:
            setup(ext_modules=[CppExtension("op", ["op.cpp"])])
    """
    builds = read({"setup.py": script, "op.cu": ""})
    assert only(builds.extensions).switches == (("I_MEAN_IT", "yes"),)
    hazard = only(builds.hazards)
    assert (hazard.kind, hazard.remedy, hazard.line) == ("needs-gpu-at-build", "setup", 5)


def test_opts_in_to_the_core_and_not_to_extras(read):
    script = """
        modules = []
        if "--cuda_ext" in sys.argv:
            modules.append(CUDAExtension("core", ["op.cu"]))
        if "--exotic" in sys.argv:
            modules.append(CUDAExtension("exotic", ["exotic.cu"]))
        setup(ext_modules=modules)
    """
    found = only(read({"setup.py": script, "op.cu": "", "exotic.cu": ""}).extensions)
    assert (found.options, found.modules) == (("--cuda_ext",), ("core",))


def test_no_wheel_is_downloaded(read):
    script = 'BUILD = os.getenv("OP_FORCE_BUILD", "FALSE") == "TRUE"\n' + PLAIN
    found = only(read({"setup.py": script, "op.cu": ""}).extensions)
    assert found.switches == (("OP_FORCE_BUILD", "TRUE"),)


def test_own_architecture_variable_is_set_and_is_not_hard_coded(read):
    script = """
        if "MY_CUDA_ARCHITECTURES" in os.environ:
            sm = os.environ["MY_CUDA_ARCHITECTURES"]
        else:
            sm = "%d%d" % torch.cuda.get_device_capability()
        flags = {"nvcc": [f"-gencode=arch=compute_{sm},code=sm_{sm}"]}
        setup(ext_modules=[CUDAExtension("op", ["op.cu"], extra_compile_args=flags)])
    """
    builds = read({"setup.py": script, "op.cu": ""})
    assert only(builds.extensions).switches == (("MY_CUDA_ARCHITECTURES", "{sms}"),)
    assert [h.remedy for h in builds.hazards] == ["setup"]


def test_a_default_for_the_arch_list_is_no_hazard(read):
    script = """
        if not torch.cuda.is_available() and os.environ.get("TORCH_CUDA_ARCH_LIST") is None:
            os.environ["TORCH_CUDA_ARCH_LIST"] = "6.0"
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", "7.0")
        setup(ext_modules=[CUDAExtension("op", ["op.cu"])])
    """
    assert read({"setup.py": script, "op.cu": ""}).hazards == ()


def test_version_tests_become_spans(read):
    script = NVCC + (
        "assert (major, minor) >= (11, 6)\n"
        'flags = ["-gencode", "arch=compute_80,code=sm_80"]\n'
        'if major >= 12: flags += ["-gencode", "arch=compute_90,code=sm_90"]\n'
        'setup(ext_modules=[CUDAExtension("op", ["op.cu"], extra_compile_args={"nvcc": flags})])'
    )
    refusal, archs = read({"setup.py": script, "op.cu": ""}).hazards
    assert (refusal.kind, refusal.spans) == ("version-check", ((Span("cuda", "", "11.6"),),))
    assert archs.archs == ("8.0", "9.0")
    assert archs.spans == ((Span("cuda", "11.6"),), (Span("cuda", "12.0"),))


@pytest.mark.parametrize(
    ("test", "kinds"),
    [
        ('torch.version.cuda != f"{major}.{minor}"', ["exact-cuda-match"]),
        ('int(torch.version.cuda.split(".")[0]) != major', []),
    ],
)
def test_exact_match_is_told_from_a_major_match(read, test, kinds):
    script = f"{NVCC}if {test}:\n    raise RuntimeError\n{PLAIN}"
    assert [h.kind for h in read({"setup.py": script, "op.cu": ""}).hazards] == kinds


def test_flags_for_other_vendors_and_in_comments_are_no_hazard(read):
    script = """
        flags = ["-std=c++11"] if torch.version.hip else ["-O3"]  # "-arch=sm_35"
        setup(ext_modules=[CUDAExtension("op", ["op.cu"], extra_compile_args=flags)])
    """
    assert read({"setup.py": script, "op.cu": ""}).hazards == ()


def test_flags_that_a_build_command_adds(read):
    script = """
        class Build(BuildExtension):
            def build_extensions(self):
                for extension in self.extensions:
                    extension.extra_compile_args = {"nvcc": ["-arch=sm_35"]}
                super().build_extensions()
        setup(ext_modules=[CUDAExtension("op", ["op.cu"])], cmdclass={"build_ext": Build})
    """
    assert only(read({"setup.py": script, "op.cu": ""}).hazards).archs == ("3.5",)


def test_ffi_extension_cannot_be_patched(read):
    script = "from torch.utils.ffi import create_extension\ncreate_extension('e', [], [])"
    script += " " * 100 + ".build()"
    hazard = only(read({"build.py": script}).hazards)
    assert (hazard.rule, hazard.remedy, hazard.active) == ("torch-ffi", "none", True)


def test_pkg_resources_holds_setuptools_back(read):
    builds = read({"setup.py": "import pkg_resources\n" + PLAIN, "op.cu": ""})
    assert [(r.name, r.spec) for r in builds.requirements] == [("setuptools", "<82")]


def test_cython_is_not_read_as_cpp(read):
    script = 'from setuptools import Extension\nsetup(ext_modules=[Extension("m", ["m.pyx"])])'
    assert read({"setup.py": script, "m.pyx": "cdef uint8_t n"}).hazards == ()


def test_hazards_count_only_in_what_is_chosen(make_repo):
    files = {"op/setup.py": IMPORTS + PLAIN, "op/op.cu": "AT_CHECK(x);"}
    tree = Tree(make_repo(files))

    def nothing(builds):
        return replace(builds, extensions=tuple(replace(e, built=False) for e in builds.extensions))

    assert only(read_builds(tree, Needs()).hazards).active
    assert not only(read_builds(tree, Needs(), nothing).hazards).active


def test_cmake_is_built_only_through_a_setup_script(read):
    files = {"CMakeLists.txt": "project(x CUDA)\nadd_library(x op.cu)", "op.cu": ""}
    assert not only(read(files).extensions).built
    builds = read(files | {"setup.py": 'subprocess.check_call(["cmake", "."])\nsetup()'})
    found = only(builds.extensions)
    assert (found.kind, found.built, found.package) == ("cmake", True, ".")
    assert "cmake" in builds.conda_packages


def test_outside_needs(read):
    builds = read(
        {
            "setup.py": "import psutil, mystery\n" + PLAIN,
            "pyproject.toml": '[build-system]\nrequires = ["torch", "Cython>=0.29"]',
            "op.cu": "#include <glm/glm.hpp>\n#include <ATen/ceil_div.h>\n#include <Eigen/Core>",
            ".gitmodules": '[submodule "g"]\n\tpath = glm\n\turl = https://u:pw@example.org/glm',
        }
    )
    assert {(r.name, r.spec) for r in builds.requirements} == {("psutil", ""), ("cython", ">=0.29")}
    assert builds.conda_packages == ("eigen<4", "glm")
    assert only(builds.torch_min).spec == ">=1.11"
    submodule = only(builds.submodules)
    assert (submodule.url, submodule.needed) == ("https://example.org/glm", True)


def test_cuda_code_that_nothing_builds_is_reported(read):
    assert "op.cu" in only(read({"op.cu": ""}).warnings)


def test_a_scripts_own_variable_takes_the_place_of_its_list_of_architectures(read):
    script = """
        sms = os.getenv("OP_CUDA_ARCHS", "80;90").split(";")
        flags = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in sms]
        setup(ext_modules=[CUDAExtension("op", ["op.cu"], extra_compile_args={"nvcc": flags})])
    """
    builds = read({"setup.py": script, "op.cu": ""})
    assert (builds.extensions[0].switches, builds.hazards) == ((("OP_CUDA_ARCHS", "{sms}"),), ())


def test_a_script_that_refuses_a_new_torch_is_read_with_an_old_one(read):
    script = """
        assert torch.__version__.startswith("1.")
        setup(ext_modules=[CUDAExtension("op", ["op.cu"])])
    """
    builds = read({"setup.py": script, "op.cu": ""})
    assert builds.extensions[0].modules == ("op",)
    assert [hazard.kind for hazard in builds.hazards] == ["version-check"]
