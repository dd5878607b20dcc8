"""The same old code gives the same results on the releases of 2019 and on restored new ones."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from envsolve.kb import Knowledge
from tests.compat.conftest import install_all

pytestmark = pytest.mark.build
CASES = Path(__file__).parents[1] / "fixtures" / "old-python" / "cases.py"
OLD = (
    "torch==1.4.0 torchvision==0.5.0 numpy==1.16.2 scipy==1.1.0 pillow==6.2.2 scikit-image==0.15.0 "
    "scikit-learn==0.19.2 matplotlib==3.0.3 pandas==0.25.3 pyyaml==5.4.1 yapf==0.30.0 setuptools"
)
NEW = (
    "torch==2.8.0 torchvision numpy scipy pillow scikit-image scikit-learn matplotlib pandas "
    "pyyaml yapf setuptools transformers cupy-cuda12x torchaudio==2.8.0"
)
LOOK_UP = """
import importlib, functools, json, sys
for module, name in json.loads(sys.argv[1]):
    functools.reduce(getattr, name.split("."), importlib.import_module(module))
"""


def environment(folder, version, packages):
    found = shutil.which(f"python{version}")
    if not found or subprocess.run([found, "-m", "venv", "--without-pip", folder]).returncode:
        pytest.skip(f"needs python{version} on PATH")
    site = folder / "lib" / f"python{version}" / "site-packages"
    target = ["--python", sys.executable, "--python-version", version, "--target", site]
    install = [find_uv_bin(), "pip", "install", "--only-binary", ":all:", *target]
    subprocess.run([*install, *packages.split()], check=True)
    return folder / "bin" / "python", site


def results(python, cases=CASES):
    return json.loads(subprocess.check_output([python, "-I", "-W", "ignore", cases]))


def leaves(value):
    if isinstance(value, list):
        return [len(value), *(leaf for item in value for leaf in leaves(item))]
    return [str(value) if isinstance(value, dict) else value]


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    python, site = environment(tmp_path_factory.mktemp("new"), "3.12", NEW)
    install_all(site)
    return python


def test_old_code_gives_the_old_results(new, tmp_path):
    old, site = environment(tmp_path, "3.6", OLD)
    expected = results(old)
    assert [failure for failure in expected.values() if isinstance(failure, str)] == []
    install_all(site)
    assert results(old) == expected, "where nothing was removed, nothing changes"
    for case, found in results(new).items():
        assert leaves(found) == pytest.approx(leaves(expected[case]), abs=1e-6), case


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("print(resize(torch.arange(4.0).view(1, 1, 4), [1, 2]).tolist())", "[[[0.5, 2.5]]]"),
        ("compare_ssim(image, image, multichannel=True, dynamic_range=1)", "use data_range="),
        ("ssim(image, image, multichannel=True, win_size=3, data_range=1)", "channel_axis=-1"),
        ("gaussian(image, 1, multichannel=None)", "multichannel"),
    ],
)
def test_a_restored_call_never_gives_other_numbers(new, code, expected):
    start = """import numpy, torch
from skimage.filters import gaussian
from skimage.measure import compare_ssim
from skimage.metrics import structural_similarity as ssim
from torchvision.transforms.functional_tensor import resize
image = numpy.zeros((8, 8, 3))
"""
    done = subprocess.run([new, "-I", "-c", start + code], capture_output=True, text=True)
    assert expected in (done.stdout or done.stderr).splitlines()[-1]


def test_every_restored_name_is_there(new):
    names = [
        (removal.module, "__name__" if name == "*" else name)
        for removal in Knowledge().removals
        for name, target in removal.names.items()
        if target and removal.package != "flax"
    ]
    subprocess.run([new, "-I", "-c", LOOK_UP, json.dumps(names)], check=True)


def test_flaxs_optimizers_step_as_those_of_0_5_3_did(tmp_path):
    python, site = environment(tmp_path, "3.11", "jax==0.6.0 flax==0.10.6")
    install_all(site)
    (script := tmp_path / "steps.py").write_text("""
import jax
from flax import optim
weights = []
for rule in (
    optim.Adam(0.1, weight_decay=0.1),
    optim.Momentum(0.1, weight_decay=0.1, nesterov=True),
    optim.GradientDescent(0.1),
):
    state = rule.create({"w": jax.numpy.ones(())})
    for _ in range(3):
        state = jax.jit(lambda s: s.apply_gradient({"w": 2 * s.target["w"]}))(state)
    weights.append(float(state.state_dict()["target"]["w"]))
print(weights)
""")
    assert results(python, script) == pytest.approx([0.6751033, -0.14046833, 0.512], rel=1e-5)
