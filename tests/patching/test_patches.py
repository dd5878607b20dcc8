import ast
import shutil
from pathlib import Path

import pytest

from envsolve.kb import Knowledge
from envsolve.kb.hazards import explain
from envsolve.model.errors import InputError

FIXTURES = sorted((Path(__file__).parents[1] / "fixtures" / "patched").iterdir())
OLD = {"torch": "1.10.2", "cuda": "11.3", "cuda_sms": (35, 70, 75, 80, 86), "sms": (86,)}


def package(flags="[]", source="op.cu", before=""):
    return (
        "from setuptools import setup\nfrom torch.utils.cpp_extension import CUDAExtension\n"
        f"flags = {flags}\n{before}\n"
        f'op = CUDAExtension("op", [{source!r}], extra_compile_args={{"nvcc": flags}})\n'
        "setup(ext_modules=[op])"
    )


def loader(flags):
    return f'from torch.utils.cpp_extension import load\nload("op", ["op.cu"], [], {flags})'


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
def test_nothing_breaks_a_patched_fixture(fixture, tmp_path, breaking, apply):
    root = shutil.copytree(fixture, tmp_path / "repo")
    hazards = breaking(root)
    assert fixture.name in {hazard.kind for hazard in hazards} | {"inline-source"}
    assert {hazard.remedy for hazard in hazards} == {"patch"}
    assert all(hazard.symbol in explain(hazard, Knowledge().hazards) for hazard in hazards)
    apply(root)
    assert breaking(root) == []
    assert all(ast.parse(path.read_bytes()).body for path in root.glob("*.py"))


@pytest.mark.parametrize("tool", [("git", "apply"), ("patch", "-p1", "--binary")])
@pytest.mark.parametrize("name", ["op.cu", "my src/öp.cu"])
def test_every_other_byte_survives(make_repo, apply, tool, name):
    if not shutil.which(tool[0]):
        pytest.skip(f"{tool[0]} is not installed")
    before = b"\xef\xbb\xbf#include <a.h>\r\n// \xd6\xd0\xce\xc4\x0c\r\nTHCudaCheck(e);"
    root = make_repo({"setup.py": package(source=name), name: before})
    apply(root, tool)
    assert (root / name).read_bytes() == (
        b"\xef\xbb\xbf#include <c10/cuda/CUDAException.h>\r\n"
        b"#include <a.h>\r\n// \xd6\xd0\xce\xc4\x0c\r\nC10_CUDA_CHECK(e);"
    )


def test_utf16_source_is_read_but_not_patched(make_repo, breaking):
    root = make_repo({"setup.py": package(), "op.cu": "\nAT_CHECK(x);".encode("utf-16")})
    assert [(h.line, h.remedy) for h in breaking(root)] == [(2, "none")]


@pytest.mark.parametrize(
    "literal",
    [
        '"""#include <THC/THC.h>\nvoid f() { THCudaBlas_Sgemm(s, x); }"""',
        'r"""#include "THC/THC.h"\nvoid f() { THCudaBlas_Sgemm(s, x); }"""',
        '"#include \\"THC/THC.h\\"\\n" "void f() { THCudaBlas_Sgemm(s, x); }"',
        "'#include <THC/THC.h>\\nvoid f() { THCudaBlas_Sgemm(s, x); }'",
        'f"""#include <THC/THC.h>\nvoid f() {{ THCudaBlas_Sgemm(s, x); }}"""',
    ],
)
def test_any_kind_of_python_string_gives_the_same_code(make_repo, apply, literal):
    code = "#include <THC/THC.h>\nvoid f() { THCudaBlas_Sgemm(s, x); }"
    call = '\nfrom torch.utils.cpp_extension import load_inline\nload_inline("op", "", S)'
    root = make_repo({"op.py": f"S = {literal}{call}", "setup.py": package(), "op.cu": code})
    apply(root)
    value = ast.parse((root / "op.py").read_text()).body[0].value
    text = value.values[0].value if isinstance(value, ast.JoinedStr) else value.value
    assert text == (root / "op.cu").read_text() != code


@pytest.mark.parametrize(
    ("flags", "patched"),
    [
        ('["-arch=sm_35"]', '["-gencode=arch=compute_90,code=sm_90"]'),
        ('["-arch", "sm_75"]', '["-gencode", "arch=compute_90,code=sm_90"]'),
        (
            '["-gencode=arch=compute_50,code=sm_50", "-gencode=arch=compute_80,code=sm_80"]',
            '["-gencode=arch=compute_90,code=sm_90", "-gencode=arch=compute_80,code=sm_80"]',
        ),
        (
            '[f"-gencode=arch=compute_{n},code=sm_{n}" for n in (50, 80)]',
            "['-gencode=arch=compute_90,code=sm_90' for n in (50, 80)]",
        ),
        ('"-O3 -std=c++14".split()', '"-O3 -std=c++17".split()'),
        ('["-gencode arch=compute_35,code=sm_35"]', '["-gencode", "arch=compute_90,code=sm_90"]'),
        ('["-Xcompiler=-march=native"]', '["-gencode=arch=compute_90,code=sm_90", "-Xcompiler'),
        ('[]; flags.append("-Xptxas -v")', '[]; flags.extend(["-Xptxas", "-v"])'),
        ('["-ccbin", "g++-6"]', '["-ccbin", __import__("os").environ.get("CC", \'g++-6\')]'),
        ('["-I/usr/local/cuda/include"]', '[\'-I\' + __import__("os").environ.get("CUDA_HOME"'),
    ],
)
def test_flags(make_repo, apply, breaking, flags, patched):
    root = make_repo({"setup.py": package(flags), "op.cu": ""})
    apply(root)
    assert f"flags = {patched}" in (root / "setup.py").read_text()
    assert breaking(root) == []


def test_a_moved_source_is_found_and_patched(make_repo, apply, breaking):
    root = make_repo({"k/setup.py": package(source="csrc/op.cu"), "k/new/op.cu": "AT_CHECK(x);"})
    assert {hazard.rule for hazard in breaking(root)} == {"moved-source", "at-check"}
    apply(root)
    assert "['new/op.cu']" in (root / "k/setup.py").read_text()
    assert breaking(root) == []


@pytest.mark.parametrize(
    "more",
    [
        {"k/other/op.cu": ""},
        {"k/csrc/op.cu": ""},
        {"k/setup.py": package(source="op.c"), "k/op.pyx": "", "k/old/op.c": ""},
        {"k/setup.py": package(source="k/new/op.cu")},
        {"k/setup.py": package(source="csrc/op.cu", before="shutil.copytree(a, b)")},
        {".gitmodules": '[submodule "c"]\npath = k/csrc\nurl = https://example.org/c.git'},
    ],
)
def test_a_source_that_may_be_where_it_is_named_is_not_moved(make_repo, breaking, more):
    root = make_repo({"k/setup.py": package(source="csrc/op.cu"), "k/new/op.cu": ""} | more)
    assert "moved-source" not in {hazard.rule for hazard in breaking(root)}


def test_sources_are_read_from_the_folder_that_the_script_changes_to(make_repo, breaking):
    before = "import os; start = os.getcwd(); os.chdir(os.path.dirname(__file__))"
    script = package(before=before) + "\nos.chdir(start)"
    root = make_repo({"k/setup.py": script.replace("__file__))", "__file__) + '/src')")})
    make_repo({"k/src/op.cu": "AT_CHECK(x);"})
    assert [hazard.rule for hazard in breaking(root)] == ["at-check"]


def test_one_flag_serves_several_gpus(make_repo, apply):
    root = make_repo({"setup.py": package('["-arch=sm_35"]'), "op.cu": ""})
    apply(root, sms=(86, 120), arch_list=("8.6", "12.0"))
    assert "arch=compute_86,code=[sm_86,sm_120]" in (root / "setup.py").read_text()


@pytest.mark.parametrize(
    ("script", "changes", "expected"),
    [
        (package('["-arch=sm_80"]'), {"sms": (89,)}, False),
        (package('["-arch=sm_86"]'), {"sms": (80,)}, True),
        (package('["-arch=sm_80"]'), {"sms": (86, 120)}, True),
        (package('["-std=c++14"]'), {"cxx_min": 14}, False),
        (package('["-std=c++17"]'), {"cxx_min": 20}, True),
        (package('["-Xptxas -O3"]'), {}, True),
        (loader('["-Xptxas -O3"]'), {}, False),
        (loader('["-Xptxas -O3"]'), {"platform": "win-64"}, True),
        (loader('["-gencode=arch=compute_35,code=compute_35"]'), OLD, False),
        (loader('["-gencode=arch=compute_35,code=compute_35"]'), {}, True),
        (loader('["-arch=sm_70"]'), OLD, False),
        (package(before="import torch; assert torch.cuda.is_available()"), {}, True),
        (package(before="import torch; torch.cuda.current_device()"), {"gpu_visible": True}, False),
        (
            package(before="import os; flags += ['-std=c++11'] if os.name == 'nt' else []"),
            {},
            False,
        ),
    ],
)
def test_breaks_build(make_repo, breaking, script, changes, expected):
    root = make_repo({"setup.py" if "setup(" in script else "op.py": script, "op.cu": ""})
    assert bool(breaking(root, **changes)) is expected


@pytest.mark.parametrize(
    ("msvc", "expected"),
    [("19.28", True), ("19.28.29910", True), ("19.28.29333", False), ("19.29", False), ("", False)],
)
def test_only_visual_studio_16_9_has_the_maths_fault(make_repo, breaking, msvc, expected):
    root = make_repo({"setup.py": package(), "op.cu": "__device__ void f() { y = round(x); }"})
    assert bool(breaking(root, platform="win-64", msvc=msvc)) is expected


@pytest.mark.parametrize(("torch", "expected"), [("2.0.1", False), ("2.1.0", True)])
def test_torch_brought_in_fstream_until_2_1(make_repo, breaking, torch, expected):
    code = "#include <torch/extension.h>\nstd::ifstream file(a);"
    root = make_repo({"setup.py": package(), "op.cu": code})
    assert bool(breaking(root, torch=torch)) is expected


def test_a_linked_source_is_patched_where_it_lies(make_repo, apply):
    root = make_repo({"setup.py": package(), "shared/op.cu": "AT_CHECK(x);"})
    (root / "op.cu").symlink_to("shared/op.cu")
    apply(root)
    assert (root / "shared/op.cu").read_text() == "TORCH_CHECK(x);"


def test_only_what_breaks_is_patched(make_repo, apply):
    code = 'AT_CHECK(x); AT_DISPATCH_ALL_TYPES(x.type(), "f", f);'
    root = make_repo({"setup.py": package(), "op.cu": code})
    apply(root, **OLD)
    assert (root / "op.cu").read_text() == code.replace("AT_CHECK", "TORCH_CHECK")


def test_saved_originals_give_the_same_patches(make_repo, patches, apply):
    root = make_repo({"setup.py": package(), "op.cu": "AT_CHECK(x);"})
    first = patches(root)
    apply(root)
    assert patches(root) == ()
    make_repo({".envsolve-originals/op.cu": "AT_CHECK(x);"})
    make_repo({".envsolve-originals/op.cu.envsolve-applied": first[0].diff})
    assert patches(root) == first
    assert first[0].name == "01-op.cu.patch"


def test_a_file_changed_since_the_scan_is_refused(make_repo, breaking, patches):
    root = make_repo({"setup.py": package(), "op.cu": "AT_CHECK(x);"})
    hazards = breaking(root)
    (root / "op.cu").write_text(" AT_CHECK(x);")
    with pytest.raises(InputError, match="has changed"):
        patches(root, hazards)


def test_the_maths_fix_is_not_itself_a_hazard(make_repo, breaking, apply):
    root = make_repo({"setup.py": package(), "op.cu": "__device__ void f() { y = round(x); }"})
    apply(root, platform="win-64", msvc="19.28")
    assert "y = device_round(x);" in (root / "op.cu").read_text()
    assert breaking(root, platform="win-64", msvc="19.28") == []


@pytest.mark.parametrize(
    ("code", "declaration"),
    [
        ("extern THCState *state;\nvoid f() { g(state); }", "static void* state = nullptr;"),
        ("THCState *state = init();\nvoid f() { g(state); }", "static void* state = nullptr;"),
        ("void f() {\n  THCState *s = init();\n  g(s);\n}", "  void* s = nullptr;"),
        ("void f(THCState* state) { g(state); }", "f(void* state)"),
        ("struct A {\n  THCState* state;\n};", "  void* state;"),
    ],
)
def test_a_state_keeps_a_declaration(make_repo, apply, code, declaration):
    root = make_repo({"setup.py": package(), "op.cu": code})
    apply(root)
    assert declaration in (root / "op.cu").read_text()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("cdef np.uint_t a  # np.int_t\n", "cdef np.uintp_t a  # np.int_t\n"),
        ("print 'a'\r\n", "# cython: language_level=2\r\nprint 'a'\r\n"),
        ("print('a')\n", None),
        ("# distutils: sources = ../gone.c\n", "\n"),
        ("# distutils: sources = gone.cxx\n", "\n"),
        ("# distutils: sources = ../there.c\n", None),
    ],
)
def test_cython(make_repo, apply, before, after):
    root = make_repo({"setup.py": package(source="a/op.pyx"), "a/op.pyx": before, "there.c": ""})
    apply(root)
    assert (root / "a/op.pyx").read_bytes().decode() == (after or before)


def test_cython_s_headers_are_patched_too(make_repo, apply):
    root = make_repo({"setup.py": package(source="op.pyx"), "op.pyx": "", "op.pxd": "np.int_t a"})
    apply(root)
    assert (root / "op.pxd").read_text() == "np.intp_t a"
