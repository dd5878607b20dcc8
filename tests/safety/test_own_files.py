"""envsolve changes or deletes only what it can prove that it made."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.safety.stand_ins import ENVSOLVE, FLAGS, install, package
from tests.support import cli, resolved

MY_PATCH = """diff --git a/op.cu b/op.cu
--- a/op.cu
+++ b/op.cu
@@ -3,2 +3,2 @@
 void check(at::Tensor x) { AT_CHECK(x.is_cuda(), "on the CPU"); }
-// last
+// my fix
--- /dev/null
+++ b/my.h
@@ -0,0 +1 @@
+// new
"""


def test_a_copy_of_a_plan_does_not_make_its_folder_envsolves(repo):
    (repo / "envsolve.json").write_text(json.dumps(resolved(repo)))
    (repo / "Dockerfile").write_text("mine")
    before = {path: path.read_bytes() for path in repo.glob("*.*") if path.is_file()}
    del before[repo / "op.cu"]
    assert install(repo, "--gpu", "A100").exit_code == 0
    assert cli("resolve", repo, "--out", repo).exit_code == 2
    assert {path: path.read_bytes() for path in before} == before
    assert (repo / "Dockerfile").read_text() == "mine"


def test_a_users_patch_is_kept_applied_and_undone(installed):
    (mine := installed / ".envsolve/patches/0002-my-fix.patch").write_text(MY_PATCH)
    resolved(installed, gpu="A100")
    for _ in range(2):
        assert install(installed).exit_code == 0
    text = (installed / "op.cu").read_text()
    assert ("TORCH_CHECK" in text, "// my fix" in text, mine.exists()) == (True, True, True)
    assert (installed / "my.h").read_text() == "// new\n"
    assert install(installed, "--undo-patches").exit_code == 0
    assert subprocess.check_output(["git", "status", "-s"], cwd=installed) == b"?? .envsolve/\n"


def test_an_edit_of_a_written_file_is_kept_when_it_is_replaced(installed):
    (installed / ".envsolve/environment.yml").write_text("mine")
    assert "it is kept as" in cli("resolve", installed, "--gpu", "A100").stderr
    assert [path.read_text() for path in installed.glob(".envsolve/kept/*")] == ["mine"]


def test_a_failed_install_leaves_no_claim_on_its_prefix(repo, tmp_path, monkeypatch):
    mine = tmp_path / "myenv"
    monkeypatch.setenv("STOP", "fail in conda")
    assert install(repo, *FLAGS, "--prefix", mine).exit_code == 1
    mine.mkdir()
    (mine / "thesis.tex").write_text("years")
    monkeypatch.delenv("STOP")
    assert install(repo, "--prefix", mine, "--recreate").exit_code == 1
    assert cli("clean", repo, "--prefix", mine, "--yes").exit_code == 0
    assert os.listdir(mine) == ["thesis.tex"]


@pytest.mark.parametrize(
    "name",
    [".envsolve", ".envsolve-originals"]
    + [
        f".envsolve/{x}"
        for x in (".runner", "patches", "logs", "env", ".prefix", ".lock", ".gitattributes")
    ],
)
@pytest.mark.parametrize("target", ["", "file", "absent"])
def test_nothing_is_written_through_a_link_in_a_repo(repo, make_repo, name, target):
    outside = make_repo({"file": "mine"}, "outside")
    (repo / name).parent.mkdir(exist_ok=True)
    (repo / name).symlink_to(outside / target)
    result = install(repo, *FLAGS)
    assert result.exit_code == 0 or "link" in result.stderr
    assert (os.listdir(outside), (outside / "file").read_text()) == (["file"], "mine")


def test_a_record_from_a_repo_reaches_no_file_outside_its_folder(installed):
    record = installed / ".envsolve/.gitattributes"
    record.write_text(record.read_text() + f"# {'0' * 16} ../setup.py\n")
    resolved(installed)
    assert (installed / "setup.py").exists()


def test_a_failed_replacement_leaves_the_finished_environment(installed, monkeypatch):
    old = package(installed / ".envsolve/env", "old")
    result = install(installed, "--torch", "2.4")
    assert (result.exit_code, "--recreate" in result.stderr, old.exists()) == (1, True, True)
    for stop in ("fail in conda", "fail in steps", "kill in conda", "kill in steps"):
        monkeypatch.setenv("STOP", stop)
        assert install(installed, "--recreate").exit_code == 1
        monkeypatch.delenv("STOP")
        if stop.startswith("kill"):  # the next run puts it back
            install(installed)
        assert old.exists()
    assert (install(installed, "--recreate").exit_code, old.exists()) == (0, False)


@pytest.mark.parametrize("stop", ["wait in conda", "wait in steps"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_one_install_runs_at_a_time_and_a_signal_stops_all_of_it(repo, stop, number):
    resolved(repo)
    waiting, other = Path(os.environ["WAITING"]), repo / "other"
    command = [*ENVSOLVE, "install", repo, "--no-disk-check", "--json"]
    first = subprocess.Popen(
        command,
        env=os.environ | {"STOP": stop},
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not (waiting.exists() and waiting.read_text()):
        assert first.poll() is None
        time.sleep(0.02)
    script = subprocess.run(["bash", repo / ".envsolve/setup.sh"], capture_output=True, text=True)
    same_prefix = install(repo, *FLAGS, "--out", other, "--prefix", repo / ".envsolve/env")
    for refused in (install(repo), cli("resolve", repo), script, same_prefix):
        assert "is at work on" in refused.stderr
    first.send_signal(number)
    assert json.loads(first.communicate(timeout=30)[0])["error"] == "interrupted"
    state = Path(f"/proc/{waiting.read_text().strip()}/status")
    assert not state.exists() or "zombie" in state.read_text()
    assert (first.returncode, install(repo).exit_code) == (130, 0)


def test_a_lock_that_envsolve_did_not_write_is_not_replaced(repo):
    resolved(repo)
    (mine := repo / ".envsolve/requirements.lock").write_text("tqdm==1.0")
    result = cli("lock", repo)
    assert (result.exit_code, "did not write" in result.stderr) == (2, True)
    assert mine.read_text() == "tqdm==1.0"
