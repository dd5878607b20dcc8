import datetime
import gc
import io
import json
import os
import subprocess
import tarfile
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from envsolve.cli.scan import scan as scan_command
from envsolve.model.errors import InputError
from envsolve.scanning import archives, is_remote_or_archive, scan


def sdist(path, files):
    with tarfile.open(path, "w:gz") as tar:
        for name, text in files.items():
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(text), 1_650_000_000
            tar.addfile(info, io.BytesIO(text.encode()))
    return path


def test_an_sdist_is_unpacked_once_and_keeps_its_date(tmp_path):
    archive = sdist(tmp_path / "a-1.tar.gz", {"a-1/PKG-INFO": "Requires-Dist: rich"})
    first = scan(archive, workdir=tmp_path / "w")
    assert is_remote_or_archive(archive)
    assert (Path(first.root).name, first.date) == ("a-1", datetime.date(2022, 4, 15))
    Path(first.root, "built.txt").touch()
    assert scan(archive, workdir=tmp_path / "w") == first
    assert Path(first.root, "built.txt").exists()


@pytest.mark.parametrize("name", ["../out.txt", "/out.txt", "C:\\out.txt", "big.txt"])
def test_a_bad_archive_leaves_nothing(tmp_path, monkeypatch, name):
    monkeypatch.setattr(archives, "MAX_BYTES", 5)
    with pytest.raises(InputError, match=r"outside its folder|more than"):
        scan(
            sdist(tmp_path / "a.tgz", {name: "x" * 9 * (name == "big.txt")}), workdir=tmp_path / "w"
        )
    assert list((tmp_path / "w").iterdir()) == []


def test_a_git_url_with_a_ref(make_repo, tmp_path):
    root = make_repo({"requirements.txt": "torch==1.9.0"})
    git = ["git", "-C", root, "-c", "user.name=a", "-c", "user.email=a@example.org"]
    env = os.environ | {"GIT_COMMITTER_DATE": "2021-06-15T12:00:00Z"}
    for arguments in ("init -q", "add .", "commit -qm a", "tag v1", "rm -q *.txt", "commit -qm b"):
        subprocess.run([*git, *arguments.split()], check=True, env=env)
    project = scan(f"git+{root.as_uri()}@v1", workdir=tmp_path / "w")
    assert project.needs.stated("torch").spec == "==1.9.0"
    assert project.date == datetime.date(2021, 6, 15)
    for ref, problem in {"v2": "could not checkout", "--orphan": "not a git URL"}.items():
        with pytest.raises(InputError, match=problem):
            scan(f"{root.as_uri()}@{ref}", workdir=tmp_path / "w")


def test_a_named_file_stands_alone(make_repo):
    root = make_repo({"gpu.list": "torch==2.1.0\nrich", "requirements.txt": "torch==1.4.0\ntimm"})
    needs = scan(root / "gpu.list").needs
    assert [s.spec for s in needs.statements] == ["==2.1.0"]
    assert [r.name for r in needs.requirements] == ["rich"]


@pytest.mark.parametrize(
    ("name", "problem"),
    [("gone", "does not exist"), ("env.yml", "not read as YAML"), ("a.zip", "cannot be unpacked")],
)
def test_bad_input_is_named(make_repo, name, problem):
    with pytest.raises(InputError, match=problem):
        scan(make_repo({"env.yml": "dependencies: [a", "a.zip": "text"}) / name)


def test_the_command(make_repo):
    app = typer.Typer()
    app.command()(scan_command)
    root = str(make_repo({"requirements.txt": "torch==1.11.0+cu113\nnumpy"}))
    report = json.loads(CliRunner().invoke(app, [root, "--json"]).stdout)
    assert report["stated"] == {"python": None, "torch": "==1.11.0", "cuda": "11.3"}
    assert (report["requirements"], report["builds_cuda"]) == (["numpy"], False)
    assert "==1.11.0  (required, requirements.txt:1)" in CliRunner().invoke(app, [root]).stdout


@pytest.mark.parametrize("enabled", [True, False])
def test_a_scan_leaves_the_collector_as_it_was_even_if_it_fails(tmp_path, enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        scan(tmp_path)
        with pytest.raises(InputError):
            scan(tmp_path / "absent")
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
