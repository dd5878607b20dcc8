import datetime
import os
import subprocess

import pytest

from envsolve.scanning.dating import date_of
from envsolve.scanning.dependencies import read_needs
from envsolve.scanning.tree import Tree

PAPER = {"train.py": "import torch", "model.py": "", "requirements.txt": "tqdm", "README.md": "# A"}


def dated(root):
    tree = Tree(root)
    date, basis = date_of(tree, read_needs(tree)[0])
    return date and date.isoformat(), basis


def git(root, *arguments, day="", who="author"):
    when = {f"GIT_{role}_DATE": f"{day}T12:00:00Z" for role in ("AUTHOR", "COMMITTER") if day}
    identity = ["-c", f"user.name={who}", "-c", f"user.email={who}@example.org"]
    subprocess.run(
        ["git", "-C", root, *identity, *arguments],
        env=os.environ | when,
        check=True,
        capture_output=True,
    )


def commit(root, files, day="", who="author"):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    git(root, "add", "-A")
    git(root, "commit", "-m", "a change", day=day, who=who)


def stamp(root, day):
    seconds = datetime.datetime.fromisoformat(f"{day}T12:00:00+00:00").timestamp()
    for path in root.iterdir():
        os.utime(path, (seconds, seconds))


@pytest.fixture
def paper(make_repo):
    root = make_repo(PAPER)
    git(root, "init")
    commit(root, {}, "2021-03-01")
    commit(root, {"model.py": "x = 1"}, "2021-06-15")
    return root


@pytest.mark.parametrize("who", ["author", "user"])
def test_later_commits_leave_the_date(paper, who):
    plan = {".envsolve/requirements.txt": "a", "out/envsolve.json": "", "out/steps/a.py": ""}
    for files in (plan, {"README.md": "# B"}, {"train.py": "y = 1"}, {"mine.py": ""}):
        commit(paper, files, who=who)
        assert dated(paper) == ("2021-06-15", "")


def test_a_readme_edit_soon_after_does_not_count(paper):
    commit(paper, {"README.md": "# B"}, "2021-07-01")
    assert dated(paper) == ("2021-06-15", "")


@pytest.mark.parametrize(("who", "day"), [("author", "2023-01-10"), ("user", "2021-06-15")])
def test_only_the_authors_update_of_dependencies_counts(paper, who, day):
    commit(paper, {"requirements.txt": "tqdm\nrich"}, "2023-01-10", who)
    assert dated(paper) == (day, "")


def test_a_published_port_counts_and_a_users_unpushed_one_does_not(paper, tmp_path):
    commit(paper, {"requirements.txt": "torch==2.1.0"}, "2024-02-01", "student")
    git(tmp_path, "clone", paper, "fork")
    assert dated(tmp_path / "fork") == ("2024-02-01", "")
    commit(tmp_path / "fork", {"requirements.txt": "torch==2.8.0"}, "2024-02-05", "user")
    assert dated(tmp_path / "fork") == ("2024-02-01", "")


def test_a_shallow_clone_is_not_dated_by_its_last_readme_edit(paper, tmp_path):
    commit(paper, {"README.md": "[Paper](https://arxiv.org/abs/2009.01234)"}, "2022-12-01")
    git(tmp_path, "clone", "--depth=1", paper.as_uri(), "shallow")
    assert dated(tmp_path / "shallow") == ("2021-08-27", "its paper of September 2020")


def test_a_zip_keeps_its_date_when_it_is_edited_and_put_under_git(make_repo):
    root = make_repo(PAPER)
    stamp(root, "2020-06-01")
    assert dated(root) == ("2020-06-01", "the times of its files")
    git(root, "init")
    commit(root, {})
    commit(root, {"train.py": "y = 1"})
    assert dated(root) == ("2020-06-01", "the times of its files")


@pytest.mark.parametrize(
    ("files", "date", "basis"),
    [
        ({"requirements.txt": "torch==1.7.1"}, "2021-12-10", "torch==1.7.1"),
        ({"requirements.txt": "numpy==1.19.2\ntimm>=0.1"}, "2020-12-17", "numpy==1.19.2"),
        ({"README.md": "@article{a,\n  year = {2020}}\nNews 2025"}, "2020-12-26", "its citation"),
        ({"LICENSE": "Copyright (c) 2019 A lab"}, "2019-12-27", "its licence of 2019"),
        ({"LICENSE": "Copyright 2019 A", "model.py": "torch.compile(m)"}, "2023-09-11", "its use"),
        ({"model.py": "from torch._six import inf"}, "2023-03-15", "its use of torch._six"),
        ({"requirements.txt": "torch>=1.7"}, None, ""),
    ],
)
def test_copied_files_are_dated_by_what_they_hold(make_repo, files, date, basis):
    root = make_repo(PAPER | files)
    assert dated(root)[0] == date and dated(root)[1].startswith(basis)
    git(root, "init")
    commit(root, {})
    assert dated(root)[0] == date
