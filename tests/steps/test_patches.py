"""Applying and undoing patches, through the written steps."""

import subprocess
import sys

import pytest

from tests.support import OLD_KERNEL, REPO, cli, resolved

SOURCES = {
    "plain": OLD_KERNEL.encode(),
    "crlf": OLD_KERNEL.replace("\n", "\r\n").encode(),
    "no final newline": OLD_KERNEL.rstrip().encode(),
    "bom and gbk": b"\xef\xbb\xbf" + OLD_KERNEL.encode() + "// 核\n".encode("gbk"),
    "first line": b"#include <THC/THC.h>\n" + OLD_KERNEL.encode(),
}


def step(repo, name):
    command = [sys.executable, repo / ".envsolve/steps", name]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def repo(make_repo):
    repo = make_repo(REPO | {"op.cu": OLD_KERNEL})
    resolved(repo)
    return repo


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_applied_once_as_git_would_and_undone_exactly(make_repo, source):
    repo, twin = (make_repo(REPO | {"op.cu": source}, name) for name in ("repo", "twin"))
    plan = resolved(repo)
    assert (repo / "op.cu").read_bytes() == source
    subprocess.run(["git", "apply", *repo.glob(".envsolve/patches/*")], cwd=twin, check=True)
    assert step(repo, "patch").stderr == "patched op.cu\n"
    assert step(repo, "patch").stderr == "op.cu is patched already\n"
    assert (repo / "op.cu").read_bytes() == (twin / "op.cu").read_bytes() != source
    assert resolved(repo) == plan
    subprocess.run(["bash", repo / ".envsolve/setup.sh", "--undo-patches"], check=True)
    assert (repo / "op.cu").read_bytes() == source
    assert not (repo / ".envsolve-originals").exists()


def test_undoing_keeps_later_edits(repo):
    step(repo, "patch")
    (repo / "op.cu").write_text("// mine\n" + (repo / "op.cu").read_text())
    assert cli("install", repo, "--undo-patches").exit_code == 0
    assert (repo / "op.cu").read_text() == "// mine\n" + OLD_KERNEL


def test_an_edit_of_the_patched_line_is_never_lost(repo):
    step(repo, "patch")
    (repo / "op.cu").write_text("rewritten\n")
    for name in ("unpatch", "patch"):
        done = step(repo, name)
        assert (done.returncode, done.stderr.startswith("error: op.cu")) == (1, True)
    assert (repo / "op.cu").read_text() == "rewritten\n"


def test_a_checkout_with_other_line_endings_keeps_them(repo):
    (repo / "op.cu").write_bytes(SOURCES["crlf"])
    step(repo, "patch")
    assert (repo / "op.cu").read_bytes() == SOURCES["crlf"].replace(b"AT_CHECK", b"TORCH_CHECK")


def test_a_plan_that_needs_no_patch_takes_the_old_one_back(repo):
    step(repo, "patch")
    resolved(repo, "--torch", "1.4", gpu="V100")
    step(repo, "patch")
    assert (repo / "op.cu").read_text() == OLD_KERNEL
