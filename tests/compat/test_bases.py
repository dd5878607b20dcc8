"""Removed names that papers subclass or call in private, on a real torch."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from envsolve.kb import Knowledge
from tests.compat.conftest import install_all

CASES = Path(__file__).parents[1] / "fixtures" / "old-python" / "bases.py"
LOOK_UP = """
import functools, importlib, json, sys
for module, name in json.loads(sys.argv[1]):
    try:
        functools.reduce(getattr, name.split("."), importlib.import_module(module))
    except Exception as error:
        print(module, name, error)
"""


@pytest.fixture
def printed(torch_python, tmp_path):
    install_all(tmp_path)

    def run(code, *arguments, **variables):
        start = f"import runpy, site; site.addsitedir({str(tmp_path)!r})\n"
        env = os.environ | {"TRITON_CACHE_DIR": str(tmp_path / "cache"), **variables}
        command = [torch_python, "-W", "ignore", "-c", start + code, *arguments]
        return subprocess.check_output(command, env=env, text=True).splitlines()

    return run


def test_each_case_fails_by_itself_and_passes_once_restored(printed):
    names = re.findall(r"(?m)^def (\w+)", CASES.read_text())
    if printed("import importlib.util as u; print(bool(u.find_spec('triton')))") != ["True"]:
        names.remove("triton_kernel")
    code = f"runpy.run_path({str(CASES)!r})"
    assert printed(code, *names) == []
    assert [line.split()[0] for line in printed(code, *names, ENVSOLVE_COMPAT="0")] == names


def test_every_name_of_torch_and_torchvision_is_there(printed):
    names = [
        (removal.module, "__name__" if name == "*" else name)
        for removal in Knowledge().removals
        for name, target in removal.names.items()
        if target and removal.module.split(".")[0] in ("torch", "torchvision")
    ]
    assert printed(LOOK_UP, json.dumps(names)) == []


def test_a_sampler_passes_its_data_set_on(run):
    files = {f"torch/{folder}__init__.py": "" for folder in ("utils/", "utils/data/")}
    files |= {"torch/utils/data/sampler.py": "class Sampler: pass"}
    script = """from torch.utils.data.sampler import Sampler
class Endless(Sampler):
    def __init__(self): print(super().__init__([1]))
Endless()"""
    assert run(script, files | {"torch/__init__.py": "__version__ = '2.10.0'"}) == ["None"]


def test_a_model_that_prepares_to_generate_can(run):
    files = {
        "transformers/__init__.py": "__version__ = '4.52.1'\nclass GenerationMixin: generate = 1",
        "transformers/modeling_utils.py": "class PreTrainedModel:\n"
        " def __init_subclass__(cls): cls.seen = cls.__name__",
    }
    script = """from transformers.modeling_utils import PreTrainedModel
class Encoder(PreTrainedModel): pass
class Decoder(PreTrainedModel): prepare_inputs_for_generation = None
print(Decoder.generate, Decoder.seen, 'generate' in dir(Encoder))"""
    assert run(script, files) == ["1", "Decoder", "False"]


def test_imp_finds_and_loads(run, make_repo):
    folder = make_repo(
        {"one.py": "value = 1", "two/__init__.py": "from .three import value"}, "lib"
    )
    (folder / "two/three.py").write_text("value = 2")
    absent = "sys.modules['imp'] = __import__('_envsolve_compat.importing', fromlist='*')\n"
    script = f"""import sys
{absent if sys.version_info < (3, 12) else ""}import imp
for name in ("one", "two"):
    print(imp.load_module(name, *imp.find_module(name, [{str(folder)!r}])).value)
print(imp.load_module("sys", *imp.find_module("sys")) is sys)
print(imp.load_source("one", {str(folder / "two/three.py")!r}) is sys.modules["one"])"""
    assert run(script, {}) == ["1", "2", "True", "True"]
