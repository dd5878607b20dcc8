"""A script that walks its repo does not meet the environment."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from envsolve import probe

WALKS = """
import inside, glob, os, pathlib, pickle, shutil, sys
shutil.copytree(".", sys.argv[1])
assert pickle.loads(pickle.dumps(os.listdir)) is os.listdir and shutil.rmtree.avoids_symlink_attacks
assert os.listdir() == os.listdir(path=pathlib.Path()) == ["ops"] and os.listdir(b".") == [b"ops"]
assert os.listdir(".envsolve/env") == ["other.pyx"]
print([name for _, _, names in os.walk(".") for name in names], *pathlib.Path().rglob("*.pyx"))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it names paths as Linux does")
@pytest.mark.parametrize("python", [sys.executable, "python3.6"])
def test_walks_and_copies_leave_the_written_folder_out(make_repo, tmp_path, python):
    repo = make_repo({"ops/own.pyx": "", ".envsolve/env/other.pyx": ""})
    shutil.copy(Path(probe.__file__).with_name("inside.py"), tmp_path)
    (tmp_path / "walks.py").write_text(WALKS)
    command = [shutil.which(python) or pytest.skip(f"needs {python}"), "../walks.py", "../copy"]
    assert subprocess.check_output(command, cwd=repo, text=True) == "['own.pyx'] ops/own.pyx\n"
    assert [path.name for path in (tmp_path / "copy").iterdir()] == ["ops"]
