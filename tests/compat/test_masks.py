"""Which repos, and which callers, get the masks of torch 1.1. The numbers are checked against
the real releases in test_old_releases.py; here a tensor is a NumPy array."""

import subprocess
import sys

import pytest

import envsolve
from envsolve.kb import Knowledge
from envsolve.setup.probing import install_restored
from envsolve.solver.compat import restored_json

TORCH = """
import types
import numpy as np
__version__, jit = "2.8.0", types.SimpleNamespace()
uint8, bool = np.dtype("uint8"), np.dtype("bool")
class Tensor(np.ndarray):
    def byte(self): return self.astype(uint8)
    def bool(self): return self.astype(bool)
    def copy_(self, other):
        self[...] = other
        return self
    def masked_fill(self, mask, value):
        if mask.dtype != bool: raise RuntimeError("only boolean masks")
        return np.where(mask, value, self)
def tensor(values, dtype=None): return np.array(values, dtype).view(Tensor)
"""
INVERT = "def invert(x): return ~x"
START = "import torch, images, own, built\nx = torch.tensor([5, 6, 7])\n"
START += "keep = torch.tensor([1, 1, 0], torch.uint8)\n"


@pytest.fixture
def run(make_repo):
    """Run lines in a repo with these requirements, beside a dependency and its own package."""

    def run_lines(requirements, lines):
        script = f"{START}{lines}\nprint([int(n) for n in y])\n"
        repo = make_repo({"requirements.txt": requirements, "train.py": script})
        plan = envsolve.resolve(repo, gpu="RTX 5090", torch="2.8")
        files = {"torch.py": TORCH, "images.py": INVERT}
        for name in ("own", "built"):
            files[f"{name}.py"] = INVERT
            files[f"{name}-1.dist-info/RECORD"] = f"{name}.py,,\n"
            files[f"{name}-1.dist-info/direct_url.json"] = '{"url": "file:///a/folder"}'
        site = make_repo(files, "site-packages")
        install_restored(site, restored_json(plan.recipe.compat, Knowledge()), ["built"])
        start = f"import site, runpy; site.addsitedir({str(site)!r}); runpy.run_path('train.py')"
        done = subprocess.run(
            [sys.executable, "-c", start], cwd=repo, capture_output=True, text=True
        )
        return (done.stdout or done.stderr).splitlines()[-1]

    return run_lines


@pytest.mark.parametrize(
    ("requirements", "lines", "expected"),
    [
        ("torch==1.1.0", "y = x.masked_fill(~keep, 0)", "[5, 6, 0]"),
        ("torch<1.2", "y = (x > 5) + (x > 6)", "[0, 1, 2]"),
        ("torch==0.4.1", "y = x < 6\ny += x > 6", "[1, 0, 1]"),
        ("torch==1.1.0", "y = x > 5\ny += x > 6", "could count beyond 1"),
        ("torch==1.1.0", "y = own.invert(keep)", "[0, 0, 1]"),
        ("torch==1.1.0", "y = images.invert(keep)", "[254, 254, 255]"),
        ("torch==1.1.0", "y = built.invert(keep)", "[254, 254, 255]"),
        ("torch==1.1.0", "y = x.masked_fill(images.invert(keep), 0)", "values such as 254"),
        ("torch==1.2.0", "y = ~keep", "[254, 254, 255]"),
        ("torch==1.7.1", "y = (x > 5) + (x > 6)", "[0, 1, 1]"),
        ("torch==1.7.1", "y = x.masked_fill(keep * 255, 0)", "[0, 0, 7]"),
        ("torch==1.7.1", "y = x.masked_fill(~keep, 0)", "values such as 254"),
        ("torch", "y = ~keep", "cannot tell which"),
        ("torch", "y = ~(keep * 200)", "[55, 55, 255]"),
    ],
)
def test_the_authors_numbers_or_an_error(run, requirements, lines, expected):
    assert expected in run(requirements, lines)
