import json

import pytest

from envsolve import resolve
from envsolve.model.project import JitFile

LOAD = "import os\nfrom torch.utils.cpp_extension import load, load_inline\n"


def test_paths_from_file_and_comprehensions(read):
    script = LOAD + (
        "here = os.path.dirname(os.path.abspath(__file__))\n"
        'op = load("op", [os.path.join(here, p) for p in ["k.cpp", "k.cu"]], verbose=True)'
    )
    (found,) = read({"lib/op.py": script, "lib/k.cpp": "", "lib/k.cu": ""}).extensions
    (call,) = found.jit
    sources = ["{repo}/lib/k.cpp", "{repo}/lib/k.cu"]
    assert json.loads(call.arguments) == {"name": "op", "sources": sources}
    assert (found.kind, found.line, found.package) == ("jit", 4, "")


def test_wrapper_is_read_through_its_callers(read):
    wrapper = """
        import torch.utils.cpp_extension
        cache = {}
        def plugin(name, **options):
            if name in cache:
                return cache[name]
            torch.utils.cpp_extension.load(name=name, **options)
    """
    caller = """
        from . import tools
        def start():
            tools.plugin("a", sources=["ops/a.cu"], extra_cuda_cflags=["-arch=sm_35"])
    """
    builds = read({"ops/tools.py": wrapper, "ops/a.py": caller, "ops/a.cu": ""})
    assert [(e.file, e.modules, len(e.jit)) for e in builds.extensions] == [
        ("ops/tools.py", ("a",), 1)
    ]
    assert [(h.file, h.line, h.archs) for h in builds.hazards] == [("ops/a.py", 3, ("3.5",))]


def test_a_name_that_only_the_caller_gives_is_read(read):
    script = LOAD + 'def build(name):\n    load(name, ["k.cu"])\n'
    script += 'class Net:\n    def __init__(self):\n        build("op")\n'
    (extension,) = read({"net.py": script, "k.cu": ""}).extensions
    assert (extension.modules, len(extension.jit)) == (("op",), 1)


def test_arguments_that_depend_on_the_run_are_not_compiled_ahead(read):
    script = LOAD + (
        'import config\nflags = []\nif config.debug:\n    flags.append("-G")\n'
        'load("op", ["k.cu"], extra_cuda_cflags=flags)'
    )
    (found,) = read({"op.py": script, "k.cu": ""}).extensions
    assert (found.sources, found.jit) == (("k.cu",), ())


def test_windows_arguments_are_kept_apart(read):
    script = LOAD + 'load("op", ["k.cu"], ["/O2"] if os.name == "nt" else ["-O3"])'
    (call,) = read({"op.py": script, "k.cu": ""}).extensions[0].jit
    assert json.loads(call.arguments)["extra_cflags"] == ["-O3"]
    assert json.loads(call.windows_arguments)["extra_cflags"] == ["/O2"]


def test_inline_source_from_a_sibling_module(read):
    builds = read(
        {
            "m/op.py": LOAD + 'from .code import SOURCE\nload_inline("op", "", SOURCE)',
            "m/code.py": '"""Needs #include <TH/TH.h>."""\nSOURCE = """\n#include <THC/THC.h>\n"""',
        }
    )
    assert [(e.kind, e.cuda) for e in builds.extensions] == [("inline", True)]
    assert [(h.file, h.line, h.symbol) for h in builds.hazards] == [("m/code.py", 3, "THC/THC.h")]


def test_loader_is_a_fallback_only_if_the_package_is_imported(read):
    files = {"setup.py": 'setup(ext_modules=[CUDAExtension("_op", ["k.cu"])])', "k.cu": ""}
    direct = read(files | {"op.py": LOAD + 'load("op", ["k.cu"])'})
    assert [e.built for e in direct.extensions] == [True, True]
    guarded = LOAD + 'try:\n    import _op\nexcept ImportError:\n    load("op", ["k.cu"])'
    assert [e.built for e in read(files | {"op.py": guarded}).extensions] == [False, True]


def test_other_loads_and_comments_are_not_builds(read):
    script = "import torch, cupy\n# cpp_extension.load(), cupy.RawKernel()\ntorch.load('a.pt')"
    assert read({"train.py": script}).extensions == ()


def test_kernels_compiled_at_run_time(read):
    files = {
        "a.py": "import cupy\ncupy.RawKernel(code, 'k')",
        "b.py": "from numba import cuda\n@cuda.jit\ndef k(): pass",
    }
    assert [(e.kind, e.line) for e in read(files).extensions] == [("runtime", 2)] * 2


def test_arguments_that_depend_on_the_toolchain_are_read_for_the_plan(make_repo):
    script = LOAD + (
        "import torch\nmajor, _ = torch.cuda.get_device_capability()\n"
        'flags = [f"-DSM={major}", "-DCUDA=" + torch.version.cuda]\n'
        'load("op", ["k.cu"], extra_cuda_cflags=flags)'
    )
    repo = make_repo({"train.py": "import op", "op.py": script, "k.cu": ""})
    plan = resolve(repo, gpu=["H100"])
    (call,) = plan.recipe.jit
    assert json.loads(call.arguments)["extra_cuda_cflags"] == [
        "-DSM=9",
        f"-DCUDA={plan.torch.cuda}",
    ]
    assert "first used" not in "".join(plan.warnings)
    plan = resolve(repo, gpu=["H100", "A100"])
    assert plan.recipe.jit == ()
    assert plan.recipe.jit_files == (JitFile(file="op.py", line=6),)
    assert "first used" not in "".join(plan.warnings)


@pytest.mark.parametrize(
    ("head", "functions"),
    [("def get(verbose=False):", ("get",)), ("def get(kind):", None), ("class A:", None)],
)
def test_a_call_in_a_function_is_made_only_if_that_needs_no_argument(make_repo, head, functions):
    script = f'{LOAD}import socket\n{head}\n    load(socket.gethostname(), ["k.cu"])'
    plan = resolve(make_repo({"train.py": "import op", "op.py": script, "k.cu": ""}), gpu="H100")
    assert [one.functions for one in plan.recipe.jit_files] == [functions] * bool(functions)
    assert ("built when it is first used" in "".join(plan.warnings)) == (not functions)
