"""A plan changes only when the user or the repo's needs do."""

import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from tests.safety.stand_ins import ENVSOLVE, FLAGS, commit, install, plan_of
from tests.support import REPO, cli, resolved


def inside(repo, text, *flags):
    command = [sys.executable, "-m", "envsolve", "run", *flags, "--", "bash", "-c", f"echo {text}"]
    return subprocess.run(command, cwd=repo, capture_output=True, text=True)


def test_a_stored_plan_keeps_its_date_and_flags_and_shows_what_differs(installed):
    first = plan_of(installed)
    (installed / "setup.py").write_text(REPO["setup.py"] + "# mine\n")
    commit(installed, "2026-06-30")
    assert cli("resolve", installed).exit_code == 0
    assert plan_of(installed) == first
    result = cli("resolve", installed, "--gpu", "A100")
    assert "archs: 8.6 -> 8.0" in result.stdout
    assert "--sources conda-forge,pypi" in result.stderr
    assert "built for other GPUs" in result.stderr
    assert len(resolved(installed, "--fresh")["sources"]) > 2


def test_an_environment_is_entered_as_it_was_built_and_the_mismatch_said(installed):
    resolved(installed, gpu="A100")
    done = inside(installed, "$TORCH_CUDA_ARCH_LIST")
    assert (done.stdout, "an earlier plan" in done.stderr) == ("8.6\n", True)
    status = json.loads(cli("status", installed, "--json").stdout)
    assert (status["ready"], bool(status["environment"]["mismatch"])) == (False, True)
    install(installed)
    done = inside(installed, "$TORCH_CUDA_ARCH_LIST")
    assert (done.stdout, done.stderr) == ("8.0\n", "")


def test_a_new_requirement_does_not_move_the_toolchain(installed):
    (installed / "requirements.txt").write_text("torch>=1.9\ntqdm\neinops\n")
    result = install(installed)
    assert (result.exit_code, "+einops" in result.stderr) == (0, True)
    assert plan_of(installed)["torch"]["version"] == "2.1.2"
    assert cli("resolve", installed, "--check").exit_code == 0
    assert resolved(installed, "--fresh", "--dry-run")["torch"]["version"] != "2.1.2"
    (installed / "requirements.txt").write_text("torch==2.4.1\n")
    assert "--recreate" in install(installed).stderr


def test_a_dry_run_writes_nothing(repo):
    plan = resolved(repo, "--dry-run")
    assert not (repo / ".envsolve").exists()
    assert plan == resolved(repo)


def test_a_named_environment_lives_beside_the_default(installed):
    first = plan_of(installed)
    assert install(installed, "--env", "big", "--gpu", "5090").exit_code == 0
    assert plan_of(installed) == first
    (below := installed / "a/b").mkdir(parents=True)
    assert inside(below, "$TORCH_CUDA_ARCH_LIST", "--env", "big").stdout == "12.0\n"
    assert inside(below, "$TORCH_CUDA_ARCH_LIST").stdout == "8.6\n"
    assert cli("resolve", installed, "--env", "../x").exit_code == 2


def test_another_repos_plan_is_neither_installed_nor_lost(repo, make_repo, tmp_path):
    other, shared = make_repo(REPO, "other"), tmp_path / "shared"
    resolved(repo, "--out", shared)
    result = install(other, "--out", shared)
    assert (result.exit_code, str(repo) in result.stderr) == (2, True)
    before = (shared / "envsolve.json").read_text()
    assert resolved(other, "--out", shared)["repo"] == "../other"
    assert [path.read_text() for path in shared.glob("kept/*")] == [before]


def test_an_accepted_prefix_is_remembered_and_a_refused_one_is_not(repo, make_repo, tmp_path):
    install(repo, *FLAGS, "--prefix", tmp_path / "good")
    assert install(repo, "--prefix", make_repo({"a": ""}, "mine")).exit_code == 1
    assert json.loads(install(repo, "--json").stdout)["prefix"] == str(tmp_path / "good")
    assert inside(repo, "$CONDA_PREFIX").stdout == f"{tmp_path}/good\n"
    assert not (repo / ".envsolve/env").exists()


@pytest.mark.parametrize("name", ["repo", "my repo"])
@pytest.mark.parametrize("prefix", [None, "elsewhere"])
def test_a_copy_never_enters_the_originals_environment(repo, tmp_path, name, prefix):
    repo = repo.rename(tmp_path / name)
    install(repo, *FLAGS, *(["--prefix", tmp_path / prefix] if prefix else []))
    original = inside(repo, "$CONDA_PREFIX").stdout
    copy = shutil.copytree(repo, tmp_path / "copy", symlinks=True)
    assert inside(copy, "entered").stdout == ""
    assert cli("clean", copy, "--yes").exit_code == 0
    assert install(copy, "--recreate").exit_code == 0
    assert inside(copy, "$CONDA_PREFIX").stdout not in ("", original)
    assert inside(repo, "$CONDA_PREFIX").stdout == original != ""


@pytest.mark.parametrize("name", ["moved", "has moved"])
def test_a_moved_environment_is_not_called_done(installed, tmp_path, name):
    moved = installed.rename(tmp_path / name)
    assert "--recreate" in inside(moved, "entered").stderr
    result = install(moved)
    assert (result.exit_code, "was made at" in result.stderr) == (1, True)
    assert install(moved, "--recreate").exit_code == 0
    assert inside(moved, "entered").stdout == "entered\n"


def test_a_newer_format_is_left_alone(installed):
    (file := installed / ".envsolve/envsolve.json").write_text('{"format": 2}')
    for result in (cli("resolve", installed, *FLAGS), install(installed, *FLAGS)):
        assert (result.exit_code, "Upgrade envsolve" in result.stderr) == (2, True)
    assert file.read_text() == '{"format": 2}'


def test_a_damaged_plan_blocks_neither_undoing_nor_resolving(installed):
    (installed / ".envsolve/envsolve.json").write_text("{")
    assert "is damaged" in install(installed).stderr
    assert install(installed, "--undo-patches").exit_code == 0
    assert "AT_CHECK" in (installed / "op.cu").read_text()
    assert resolved(installed)["patches"]


def test_unknown_stored_flags_are_named(installed):
    plan = plan_of(installed) | {"flags": ["--colour", "red"]}
    del plan["request"]
    (installed / ".envsolve/envsolve.json").write_text(json.dumps(plan))
    result = install(installed)
    assert (result.exit_code, "colour" in result.stderr) == (2, True)


def test_a_link_loop_is_bad_input(repo, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    for words in (
        ["resolve", repo, *FLAGS],
        ["install", repo, *FLAGS],
    ):
        assert cli(*words, "--out", tmp_path / "loop").exit_code == 2
    assert cli("run", "--out", tmp_path / "loop", "true").exit_code == 2


def test_a_tilde_is_the_home_folder(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(repo)
    resolved(repo, "--out=~/o")
    assert (tmp_path / "home/o/setup.sh").exists()


@pytest.mark.parametrize("flag", ["--check", "--dry-run"])
def test_looking_at_an_sdist_unpacks_nothing(make_repo, tmp_path, monkeypatch, flag):
    with tarfile.open(sdist := tmp_path / "op-1.0.tar.gz", "w:gz") as archive:
        archive.add(make_repo(REPO), "op-1.0")
    monkeypatch.chdir(make_repo({}, "work"))
    assert cli("resolve", sdist, *FLAGS, flag).exit_code == (flag == "--check")
    assert os.listdir() == []
    resolved(sdist)
    assert cli("resolve", sdist, flag).exit_code == 0


def test_a_bad_option_is_json_too():
    result = cli("resolve", "--json", "--colour")
    assert (result.exit_code, "--colour" in json.loads(result.stdout)["error"]) == (2, True)


@pytest.mark.parametrize("name", ["论文", os.fsdecode(b"caf\xe9")])
@pytest.mark.parametrize("command", ["scan", "resolve", "install"])
def test_odd_names_on_a_narrow_console(repo, tmp_path, name, command):
    (repo / f"{name}.py").write_text("import einops\n")
    repo = repo.rename(tmp_path / name)
    flags = {"scan": [], "resolve": FLAGS, "install": [*FLAGS, "--no-disk-check", "--json"]}
    words = [*ENVSOLVE, command, repo, *flags[command]]
    done = subprocess.run(
        words, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True
    )
    assert done.returncode == 0, done.stderr
