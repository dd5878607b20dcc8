import subprocess
import sys

import pytest

from envsolve.probe import caching, pybind11_for

SOURCE = '#include "pybind11/pybind11.h"\nint main() { return WHICH; }'


def compile_with(root):
    settings = '{"prefix": "", "repo": "", "lists_headers": 0}'
    cached = [sys.executable, "-IS", caching.__file__, settings, "gcc"]
    command = [sys.executable, pybind11_for.__file__, "torch", *cached, "--"]
    words = ["-I", "include", "a.c"]
    return subprocess.run([*command, *words], cwd=root, capture_output=True, text=True)


@pytest.mark.parametrize(("own", "used"), [("#define WHICH 1", 1), ("int a = frame->f_code;", 2)])
def test_torchs_copy_is_used_only_where_the_repos_fails(make_repo, own, used):
    headers = {"include/pybind11/pybind11.h": own, "torch/pybind11/pybind11.h": "#define WHICH 2"}
    root = make_repo({"a.c": SOURCE} | headers)
    assert ("trying torch's" in compile_with(root).stderr) == (used == 2)
    assert subprocess.call(root / "a.out") == used


def test_an_error_in_the_repos_source_is_shown_as_it_is(make_repo):
    headers = {"include/pybind11/pybind11.h": "", "torch/pybind11/pybind11.h": "#define WHICH 2"}
    done = compile_with(make_repo({"a.c": SOURCE} | headers))
    assert done.returncode == 1 and "WHICH" in done.stderr
