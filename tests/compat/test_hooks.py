"""The compatibility module in a real Python, beside stand-ins for the packages."""

import pytest

from envsolve.kb import Knowledge
from envsolve.probe.confinement import patching

NUMPY = {"numpy/__init__.py": "__version__ = '1.26.4'\nown = 1"}
TORCH = {"torch/__init__.py": "__version__ = '2.8.0+cu128'\ndef load(f, **kwargs): return kwargs"}
YAML = "__version__ = {!r}\nFullLoader = 'full'\ndef load(stream, Loader=None): return Loader"


def test_a_dependency_gets_a_removed_module(run):
    packages = {
        "torchvision/__init__.py": "__version__ = '0.23.0'",
        "torchvision/transforms/__init__.py": "",
        "torchvision/transforms/_functional_tensor.py": "grey = 5",
        "basicsr.py": "from torchvision.transforms.functional_tensor import grey",
    }
    assert run("import basicsr; print(basicsr.grey)", packages) == ["5"]


@pytest.mark.parametrize(
    "script",
    [
        "from torch._six import inf; print(inf)",
        "from torch import _six; print(_six.inf)",
        "import torch; print(torch._six.inf)",
        "import numpy as np; print(np.float('inf'))",
        "from numpy import float as real; print(real('inf'))",
        "import numpy; print(getattr(numpy, 'float')('inf'))",
        "import pickle; print(pickle.loads(b'cnumpy\\nfloat\\n.')('inf'))",
        "try:\n from torch._six import inf\nexcept ImportError:\n inf = None\nprint(inf)",
    ],
)
def test_any_way_to_use_a_name_works(run, script):
    assert run(script, NUMPY | TORCH) == ["inf"]


@pytest.mark.parametrize(
    "probe",
    [
        "import numpy\nold = hasattr(numpy, 'float')",
        "import numpy\nold = any(getattr(numpy, name, False) for name in ['int'])",
        "import numpy\nold = 'float' in dir(numpy)",
        "import importlib.util\nold = bool(importlib.util.find_spec('torch._six'))",
        "try:\n import torch._six\n old = True\nexcept ImportError:\n old = False",
        "try:\n from numpy import int\n old = True\nexcept ImportError:\n old = False",
        "import numpy\ntry:\n old = numpy.int\nexcept AttributeError:\n old = False",
        "import threading\nold = hasattr(threading.Thread, 'isAlive')",
    ],
)
def test_a_library_that_probes_sees_the_new_release(run, probe):
    packages = NUMPY | TORCH | {"library.py": probe}
    script = "import library, numpy; print(library.old, numpy.int(2))"
    assert run(script, packages) == ["False", "2"]


def test_a_try_around_another_import_is_no_probe(run):
    packages = NUMPY | {
        "optional.py": "import numpy; one = numpy.int(1)",
        "library.py": "try:\n from optional import one\nexcept ImportError:\n one = 0",
    }
    assert run("import library; print(library.one)", packages) == ["1"]


def test_other_names_fail_as_before(run):
    own = "__version__ = '2.0.0'\ndef __getattr__(name): raise AttributeError('its own words')"
    assert run("import numpy; numpy.cast", {"numpy.py": own}) == "AttributeError: its own words"
    assert run("import imp.nothing, numpy", {}).startswith("ModuleNotFoundError")
    assert run("import torch._six", {}) == "ModuleNotFoundError: No module named 'torch'"


def test_nothing_is_imported_early_and_loaders_stay_their_own(run):
    script = """import sys
print(sorted(m for m in sys.modules if m.startswith(('_envsolve_compat.', 'numpy'))) == [
    '_envsolve_compat.names', '_envsolve_compat.table'])
import numpy
print(type(numpy.__loader__).__name__, type(numpy.__spec__.loader).__name__)"""
    assert run(script, NUMPY) == ["True", "SourceFileLoader", "SourceFileLoader"]


@pytest.mark.parametrize(("version", "loader"), [("5.4.1", "None"), ("6.0rc1", "full")])
def test_a_call_is_wrapped_only_from_its_release(run, version, loader):
    script = "import pickle, yaml; pickle.dumps(yaml.load); print(yaml.load(0), yaml.load(0, 1))"
    assert run(script, {"yaml.py": YAML.format(version)}) == [loader, "1"]


def test_an_explicit_weights_only_is_kept(run):
    script = "import torch\nfor given in ({}, {'weights_only': True}):\n"
    script += " print(*torch.load(0, **given).values())"
    assert run(script, TORCH) == ["False", "True"]


@pytest.mark.parametrize("words", [["--local-rank=3"], ["--local-rank", "3"], ["--local_rank=3"]])
def test_the_launchers_flag_in_either_spelling(run, words):
    script = """import argparse
parser = argparse.ArgumentParser()
parser.add_argument('--local_rank')
print(parser.parse_args().local_rank)"""
    assert run(script, {}, *words) == ["3"]


def test_a_build_script_asks_for_cuda_s_paths_in_the_old_way(run):
    helper = """def include_paths(device_type="cpu"): return device_type
def library_paths(device_type="cpu"): return device_type
def get_compiler_abi_compatibility_and_version(compiler): return compiler == "g++", "12"
"""
    files = TORCH | {"torch/utils/__init__.py": "", "torch/utils/cpp_extension.py": helper}
    script = """from torch.utils import cpp_extension as e
print(e.library_paths(cuda=True), e.include_paths(True), e.include_paths(cuda=False))
print(e.include_paths(), e.include_paths("xpu"), e.check_compiler_abi_compatibility("c"))"""
    assert run(script, files) == ["cuda", "cuda", "cpu", "cpu", "xpu", "False"]


def test_an_old_cupy_kernel_is_compiled(run):
    cupy = {
        "cupy/__init__.py": "from cupy import _util, cuda\n__version__ = '14.0.1'",
        "cupy/_util.py": "memoize = str.upper",
        "cupy/cuda/__init__.py": "",
        "cupy/cuda/compiler.py": "_compile_module_with_cache = len",
    }
    script = "import cupy; print(cupy.util.memoize('a'), cupy.cuda.compile_with_cache('abc'))"
    assert run(script, cupy) == ["A", "3"]


def test_the_standard_library(run):
    script = """import collections, fractions, threading, time
print(isinstance([], collections.Sequence), fractions.gcd(12, -8), time.clock() > 0)
print(threading.current_thread().isAlive())"""
    assert run(script, {}) == ["True", "-4", "True", "True"]


def test_an_old_argument_parser_gets_the_plain_type_of_an_optional(run):
    parser = """class HfArgumentParser:
    def _add_dataclass_arguments(self, dtype):
        for field in dtype.__dataclass_fields__.values():
            typestring = str(field.type)
            print(typestring)"""
    script = """import dataclasses, typing, transformers.hf_argparser as p
fields = {"a": typing.Optional[int], "b": typing.Optional[bool]}
p.HfArgumentParser()._add_dataclass_arguments(dataclasses.make_dataclass("A", fields.items()))"""
    files = {"transformers/__init__.py": "", "transformers/hf_argparser.py": parser}
    assert run(script, files) == ["<class", "'int'>", "typing.Optional[bool]"]


def test_it_can_be_turned_off(run):
    error = run("import numpy; numpy.float", NUMPY, env={"ENVSOLVE_COMPAT": "0"})
    assert error.startswith("AttributeError")


def test_a_module_that_a_trial_hooks_is_restored_once(run):
    script = f"""import runpy, sys
from _envsolve_compat import names
restore, done = names.restore, []
names.restore = lambda module, *rest: (done.append(module.__name__), restore(module, *rest))
runpy.run_path({patching.__file__!r})["AfterImport"]({{"numpy": lambda _: done.append("hooked")}})
sys.meta_path.insert(1, sys.meta_path.pop(0))  # the restorer starts later, and so comes first
import numpy
print(*(name for name in done if name in ("hooked", "numpy")))"""
    assert run(script, NUMPY) == ["hooked", "numpy"]


def test_beside_jax_an_array_may_be_a_fields_default(run, monkeypatch):
    kb = Knowledge()
    monkeypatch.setattr(kb, "removals", (*kb.removals, *kb.framework_removals))
    monkeypatch.setattr("tests.compat.conftest.Knowledge", lambda: kb)
    script = """
from dataclasses import dataclass, field
class Array:
    __hash__ = __array__ = None
zero = Array()
@dataclass
class State:
    place: Array = zero
    speed: Array = field(default=zero, repr=False)
print(State().place is State.place is State().speed is zero)
"""
    assert run(script, {}) == ["True"]
    assert "mutable default" in run(script.replace("Array()", "[]"), {})
