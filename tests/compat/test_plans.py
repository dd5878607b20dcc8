import datetime
import json
import re

import pytest
from msgspec.structs import replace

import envsolve
from envsolve.kb import Knowledge, removals
from envsolve.kb.tables import regex
from envsolve.model.errors import InputError
from envsolve.probe.restored import __file__ as restored
from envsolve.scanning.old_calls import read_old_calls
from envsolve.scanning.tree import Tree
from envsolve.solver.compat import preferred, restored_json

KB = Knowledge()
LEGACY = """class Crop(torch.autograd.Function):
    def __init__(self, size):
        self.size = size

    {}
    def forward(self, x):
        return x
"""


@pytest.fixture
def plan(make_repo):
    def run(code, gpu="RTX 5090", files=None, **flags):
        readme = {"README.md": "```\npython main.py\n```\n"}
        return envsolve.resolve(
            make_repo(readme | {"main.py": code} | (files or {})), gpu=gpu, **flags
        )

    return run


def rows(plan):
    table = json.loads(restored_json(plan.recipe.compat, KB))
    return {f"{row[0]}.{name}" for row in table for name in row[3]}


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("c = yaml.load(open(join(a, b)))\nimport yaml", "load"),
        ("import yaml\nc = yaml.load(f, Loader=yaml.SafeLoader)", None),
        ("torch.load(path, map_location={'a': f(weights_only)})", "load"),
        ("torch.load(\n  path,\n  weights_only=False)", None),
        ("# torch.load(path)\ndef f():\n  '''\n  torch.load(path)\n  '''", None),
        ("s = '#'; torch.load(s)", "load"),
        ("vutils.save_image(x, path, range=(-1, 1))", "save_image"),
        ("make_grid(x, value_range=(-1, 1)); range = 3", None),
        ("p.add_argument('--local_rank')", "ArgumentParser.parse_known_args"),
        ("p.add_argument('--local_rank', '--local-rank')", None),
        (
            "from PIL import ImageFont\nos.path.getsize(a); font.getoffset(b)",
            "FreeTypeFont.getoffset",
        ),
        ("cpp_extension.library_paths(cuda=True)", "library_paths"),
        ("cpp_extension.include_paths('cuda')", None),
        ("Adam(p, betas=(0, 0.9))", "Adam.__init__"),
        ("StepLR(o, 3, verbose=True)", "StepLR.__init__"),
        ("super().__init__(optimizer, last_epoch, verbose)", "LRScheduler.__init__"),
        (LEGACY.format(""), "Function.__call__"),
        (LEGACY.format("@staticmethod"), None),
        ("class A(Function):\n  pass\nclass B(Module):\n  def forward(self): ...", None),
    ],
)
def test_old_calls(make_repo, code, found):
    calls = read_old_calls(Tree(make_repo({"main.py": code})))
    assert [call.name for call in calls] == ([found] if found else [])


def test_a_forced_torch_shows_what_is_restored(plan):
    restored = plan("import torch\nfrom torch._six import inf").recipe.compat.restored
    assert "torch._six.inf, gone from torch 2.0 (main.py:2)" in map(str, restored)


def test_a_torch_that_still_has_the_name_restores_nothing(plan):
    found = plan("from torch._six import inf", gpu="RTX 3090", torch="1.13")
    assert found.recipe.compat.restored == ()


@pytest.mark.parametrize(("spec", "count"), [("==1.23.5", 0), ("==1.26.4", 1)])
def test_a_package_counts_by_the_version_that_it_will_have(plan, spec, count):
    files = {"requirements.txt": f"torch\nnumpy{spec}"}
    found = plan("import numpy as np\nnp.float", files=files, python="3.10")
    assert len(found.recipe.compat.restored) == count


def test_what_cannot_be_restored_is_a_warning_with_its_place(plan):
    found = plan("import torch\nfrom torch._six import istuple\nimport torch.legacy.nn")
    assert [w.split(",")[0] for w in found.warnings if "cannot restore" in w] == [
        "main.py:2 uses torch._six.istuple",
        "main.py:3 uses torch.legacy.nn",
    ]


def test_unreached_and_guarded_code_is_not_reported(plan):
    guarded = "import torch\ntry:\n import torch.legacy\nexcept ImportError:\n pass"
    found = plan(guarded, files={"old/other.py": "import torch.legacy\ntorch.fft(x, 1)"})
    assert not found.recipe.compat.restored
    assert not any("legacy" in warning for warning in found.warnings)
    assert "torch.fft" in rows(found), "the user may run that script all the same"


def test_checkpoints_are_trusted_only_when_the_user_says_so(plan):
    code = "import torch\ntorch.load('model.pt')"
    wary, trusting = plan(code), plan(code, trust_checkpoints=True)
    assert not any("torch.load" in warning for warning in wary.warnings)
    assert [str(item.evidence) for item in wary.recipe.compat.restored] == ["main.py:2"]
    assert b".calls.torch_load" not in restored_json(wary.recipe.compat, KB)
    assert b".calls.torch_load" in restored_json(trusting.recipe.compat, KB)


def test_a_name_of_triton_goes_by_the_torch_that_brings_it(make_repo):
    code = "import torch, triton.language as tl\ntl.math.round"
    (limit,) = preferred(envsolve.scan(make_repo({"main.py": code})), KB)
    assert (limit.package, limit.spec) == ("torch", "<2.4")


def test_preferred_versions(make_repo):
    code = "import torch, numpy\nimport torchvision.transforms.functional_tensor\nnumpy.int\n"
    project = envsolve.scan(make_repo({"main.py": code + "torch.load(f)"}))
    limits = [(limit.package, limit.spec) for limit in preferred(project, KB)]
    assert limits == [("torch", "<2.6"), ("torch", "<2.2"), ("numpy", "<1.24")]
    recent = replace(project, date=datetime.date(2025, 6, 1))
    assert [limit.spec for limit in preferred(recent, KB)] == ["<2.2"]


@pytest.mark.parametrize(
    ("error", "name"),
    [
        (
            "AttributeError: 'FreeTypeFont' object has no attribute 'getsize'",
            "FreeTypeFont.getsize",
        ),
        ("TypeError: FormatCode() got an unexpected keyword argument 'verify'", "(verify=)"),
        ("TypeError: StepLR.__init__() got an unexpected keyword argument 'verbose'", "StepLR("),
        ("main.py: error: unrecognized arguments: --local-rank=0", "--local_rank"),
        ("RuntimeError: it is now removed. Please use `torch.linalg.lstsq`", "torch.lstsq"),
        ("_pickle.UnpicklingError: Weights only load failed.", "weights_only"),
    ],
)
def test_an_error_is_explained(error, name):
    assert name in removals.explain(error, KB).name


def test_other_errors_and_names_are_not():
    assert (
        removals.explain("TypeError: f() got an unexpected keyword argument 'verify'", KB) is None
    )
    assert not any(removals.find(name, KB) for name in ("torch.load", "numpy.float32", ""))


def test_every_entry_can_be_found_and_says_what_to_do():
    for removal in KB.removals:
        assert removal.call_pattern or not removal.only_if_used, removal.key
        for name, target in removal.names.items():
            assert removal.advice or removal.keywords or target[:1] not in ("", "."), name
            if target.startswith("."):
                module, _, function = target[1:].partition(".")
                with open(restored.replace("__init__", module)) as source:
                    assert re.search(rf"(?m)^(def |class |\w+, )?{function}\b", source.read())


def test_every_pattern_compiles_and_a_bad_one_is_named():
    fields = ("header", "pattern", "given", "macro", "after", "unless", "error")
    for entry in (*KB.removals, *KB.hazards.values()):
        assert all(regex(getattr(entry, field, "")) for field in fields)
    with pytest.raises(InputError, match="bad pattern"):
        regex("(")
