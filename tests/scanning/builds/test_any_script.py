"""A script is followed, never run, and whatever it holds the reader ends with a result."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envsolve.model.project import Needs
from envsolve.scanning.builds import read_builds
from envsolve.scanning.tree import Tree

SETUP = '\nsetup(ext_modules=[CUDAExtension("op", ["op.cu"])])'
HEAD = """\
import os, re, sys, glob, torch
from pathlib import Path
from setuptools import setup
from torch.utils.cpp_extension import *
def f(a, *b, c=1, **d): return a
class K:
    def __init__(self, a=None): self.a = a
x = [1]
"""


def test_nothing_is_run(read, tmp_path):
    marker = tmp_path / "marker"
    script = f"open({str(marker)!r}, 'w').write('x')\nos.mkdir({str(marker)!r})"
    assert read({"setup.py": script + SETUP, "op.cu": ""}).extensions[0].modules == ("op",)
    assert not marker.exists()


@pytest.mark.parametrize(
    "script",
    [
        "while True: pass",
        "def f(): return f() + f()\nf()",
        'x = "a"\nfor _ in range(999): x += x',
        "x = [1]\nfor _ in range(999): x += x",
        "x = [1]\nfor _ in range(999): x = [x, x]\nstr(x)",
        "x = 9\nfor _ in range(999): x = x * x",
        'x = "a" * 10**12, "%999999999999d" % 1, "{:>{}}".format(1, 99999999999)',
        'import re\nre.match("(a+)+$", "' + "a" * 60 + '!")',
        "print 'Python 2'",
    ],
)
def test_a_script_that_cannot_be_followed_still_yields_its_extension(read, script):
    (found,) = read({"setup.py": script + SETUP, "op.cu": ""}).extensions
    assert found.sources == ("op.cu",)


ATOMS = """
    x f K K() None 0 -1 '' 'op.cu' '-arch=sm_35' '-std=c++11' '-O3\\x20-g' b'a' [] {} y ...
    os.environ sys.argv Path('.') Path(__file__) torch.__version__ torch.cuda.is_available()
"""
FORMS = """
    [A,B] (A,*B) {A:B} {A,B} {**A} A+B A/B A%B A<B A[B] A[B:] f(A,**B) A(B) K(A).a A.parents[B]
    A.split(B) A.format(B) A.append(B) A.extend(B) A.get(B) A.glob(B) A.update(B) getattr(A,B)
    os.getenv(A,B) os.path.join(A,B) glob.glob(A) map(A,B) dict(A) open(A).read()
    AifBelse(x) [Afor(x)inB] AinB AorB
"""
EXPRESSIONS = st.recursive(
    st.sampled_from(ATOMS.split()),
    lambda inner: st.builds(
        lambda form, a, b: form.translate({ord("A"): f"({a})", ord("B"): f"({b})"}),
        st.sampled_from(FORMS.split()),
        inner,
        inner,
    ),
    max_leaves=5,
)


@given(st.lists(EXPRESSIONS, min_size=5, max_size=5))
def test_any_expression_gives_a_result(tmp_path_factory, parts):
    root = tmp_path_factory.mktemp("repo")
    (root / "op.cu").write_text("")
    before = HEAD + "x = {}\nos.environ['TORCH_CUDA_ARCH_LIST'] = {}\n".format(*parts)
    calls = "CUDAExtension({2}, {3}, extra_compile_args={4})", "load({2}, {3}, {4}, {4})"
    (root / "setup.py").write_text(before + f"setup(ext_modules=[{calls[0].format(*parts)}])")
    (root / "jit.py").write_text(before + calls[1].format(*parts))
    assert "jit.py" in [found.file for found in read_builds(Tree(root), Needs()).extensions]
