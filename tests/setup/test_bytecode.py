import os
import subprocess
import sys

from envsolve.probe import bytecode

IMPORT = """
import sys
from envsolve.probe import bytecode
bytecode.copy_to(sys.argv[1])
sys.path.insert(0, sys.argv[2])
compiled = []
sys.addaudithook(lambda event, args: event == "compile" and compiled.append(args[1]))
import shelf
print(shelf.value(), shelf.value.__code__.co_filename == shelf.__file__, len(compiled))
"""


def test_environments_share_the_bytecode_of_files_with_the_same_content(tmp_path):
    def imported(name, value):
        site, folder = tmp_path / name / "site-packages", tmp_path / name / "handed"
        site.mkdir(parents=True)
        folder.mkdir()
        (site / "shelf.py").write_text(f"def value(): return {value}")
        env = os.environ | {bytecode.SHARED: str(bytecode.shared_folder())}
        said = subprocess.check_output([sys.executable, "-c", IMPORT, folder, site], env=env)
        bytecode.keep(str(folder), str(tmp_path / name))
        return said.decode().strip()

    assert imported("first", 1) == "1 True 1"
    assert imported("same", 1) == "1 True 0"
    assert imported("other", 2) == "2 True 1"
    for file in bytecode.shared_folder().glob("*/*"):
        file.write_bytes(file.read_bytes()[:9])
    assert imported("damaged", 1) == "1 True 1"
