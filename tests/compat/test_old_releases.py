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
    "pyyaml yapf setuptools transformers cupy-cuda12x"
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


def results(python):
    return json.loads(subprocess.check_output([python, "-I", "-W", "ignore", CASES]))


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


def test_every_restored_name_is_there(new):
    names = [
        (removal.module, "__name__" if name == "*" else name)
        for removal in Knowledge().removals
        for name, target in removal.names.items()
        if target
    ]
    subprocess.run([new, "-I", "-c", LOOK_UP, json.dumps(names)], check=True)
