"""The extensions of one setup.py, with real setuptools and a stand-in for torch's subclass."""

import os
import subprocess
import sys

import pytest

from envsolve.probe import forking
from tests.support import program

TORCH = "from setuptools.command.build_ext import build_ext\nclass BuildExtension(build_ext): pass"
SETUP = """import runpy; hook = runpy.run_path({hook!r}); hook["install"]()
from setuptools import Extension, setup
from torch.utils.cpp_extension import BuildExtension

class Own(BuildExtension):
    def build_extension(self, extension):
        super().build_extension(extension)

extensions = [Extension(name, [name + ".c"]) for name in "ab"]
setup(name="x", packages=[], ext_modules=extensions, cmdclass={{"build_ext": {command}}})
"""
# Neither compiler goes on until the other has started.
CC = """[[ $* != *" -c "* ]] || touch started-$$
for _ in $(seq 400); do [ "$(ls started-* | wc -l)" = 2 ] && exec gcc "$@"; sleep 0.05; done
exit 1"""


@pytest.mark.parametrize(("command", "second"), [("BuildExtension", "broken"), ("Own", "int b;")])
def test_they_compile_at_once_and_a_failure_is_named(make_repo, command, second):
    files = {"setup.py": SETUP.format(hook=forking.__file__, command=command)}
    files |= {"torch/__init__.py": "", "torch/utils/cpp_extension.py": TORCH}
    repo = make_repo(files | {"a.c": "int a;", "b.c": second})
    program(repo / "cc", CC)
    words = [sys.executable, "setup.py", "build_ext", "--inplace"]
    env = os.environ | {"CC": str(repo / "cc")}
    done = subprocess.run(words, cwd=repo, env=env, capture_output=True, text=True)
    if second == "broken":
        assert (done.returncode, "for extension b\n" in done.stderr) == (1, True)
    else:
        assert len(list(repo.glob("[ab].*.so"))) == 2, done.stderr
