import pytest

from envsolve.scanning import scan

TRAIN = '''"""import wandb"""
import os, cv2, urllib2, mystery
from PIL import Image
import torch, helpers, fast_op
try:
    import apex
except ImportError:
    pass
def show():
    import open3d
    import lpips
print "Python 2"
'''


@pytest.fixture
def read(make_repo):
    return lambda files, name="repo": scan(make_repo(files, name)).needs


def test_imports_are_mapped_and_never_guessed(read):
    needs = read(
        {
            "train.py": TRAIN,
            "lib/helpers.py": "",
            "ops/setup.py": "import setuptools\nCUDAExtension('fast_op', [])",
            "tests/test_a.py": "import pytest",
        }
    )
    assert {r.name: r.optional for r in needs.requirements} == {
        "opencv-python": False,
        "pillow": False,
        "lpips": False,
        "open3d": True,
        "apex": True,
        "pytest": True,
    }
    assert needs.unknown_imports == ("mystery",)
    assert needs.uses_torch


def test_another_build_of_a_package_satisfies_its_import(required):
    files = {"a.py": "import cv2, cupy", "requirements.txt": "opencv-python-headless\ncupy-cuda11x"}
    assert required(files) == {"opencv-python-headless": "", "cupy-cuda11x": ""}


def test_an_own_module_hides_a_package_only_from_the_path(required):
    files = {"a.py": "import datasets", "core/datasets.py": "", "core/__init__.py": ""}
    assert required(files) == {"datasets": ""}
    assert required(files | {"a.py": "sys.path.append('core')\nimport datasets"}) == {}


def test_an_extra_that_the_code_always_imports_is_required(required):
    files = {"setup.py": "setup(extras_require={'x': ['rich>=12']})", "a.py": "import rich"}
    assert required(files) == {"rich": ">=12"}
