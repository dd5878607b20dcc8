import os
import subprocess

import pytest

from envsolve.model.errors import InputError
from envsolve.scanning import listing
from envsolve.scanning.tree import MAX_FILE_BYTES, Tree


def test_leftovers_and_ignored_files_are_not_listed(make_repo):
    unwanted = "build/lib.linux/a.py a.egg-info/a.txt out/envsolve.json out/a.py v/pyvenv.cfg "
    unwanted += "v/a.py node_modules/a.py a.png logs/a.txt gen_a.py"
    files = dict.fromkeys([*unwanted.split(), "a.cu", "build/make.py", "gen_kept.py"], "")
    root = make_repo(files | {".gitignore": "logs/\ngen_*\n!gen_kept.py"})
    assert "gen_a.py" in Tree(root).files  # as in a ZIP, which holds only what was tracked
    for arguments in (["init", "-q"], ["add", "a.cu"]):
        subprocess.run(["git", "-C", root, *arguments], check=True)
    assert Tree(root).files == ("a.cu", "build/make.py", "gen_kept.py")


def test_a_tracked_file_counts_though_ignored(make_repo):
    root = make_repo({".gitignore": "lib/", "lib/a.py": "", "lib/b.py": ""})
    for arguments in (["init", "-q"], ["add", "-f", "lib/a.py"]):
        subprocess.run(["git", "-C", root, *arguments], check=True)
    assert Tree(root).files == ("lib/a.py",)


@pytest.mark.skipif(os.name == "nt", reason="needs links and FIFOs")
def test_links_out_loops_and_fifos_are_not_opened(make_repo, tmp_path):
    root = make_repo({"a.py": ""})
    (tmp_path / "secret.txt").write_text("x")
    for name, target in {"out.txt": "../secret.txt", "loop": ".", "b.py": "a.py"}.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "requirements.txt")
    tree = Tree(root)
    assert tree.files == ("a.py", "b.py")
    assert tree.text("../secret.txt") == ""


def test_a_data_folder_is_left(make_repo):
    labels = {f"data/{n}.txt": "" for n in range(listing.DATA_FILES)}
    assert Tree(make_repo(labels | {"a.py": ""})).files == ("a.py",)


def test_limits(make_repo, monkeypatch):
    root = make_repo({"big.txt": "x" * (MAX_FILE_BYTES + 1), "a.py": ""})
    tree = Tree(root)
    assert tree.text("big.txt") == ""
    assert tree.warnings == ["big.txt was not read: it is larger than 2 MB"]
    monkeypatch.setattr(listing, "MAX_FILES", 1)
    with pytest.raises(InputError, match="more than 1 source"):
        Tree(root)
