"""Applying and undoing patches, as setup does."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envsolve.model import diffs
from tests.setup import step as steps
from tests.support import OLD_KERNEL, REPO, cli, resolved

SOURCES = {
    "plain": OLD_KERNEL.encode(),
    "crlf": OLD_KERNEL.replace("\n", "\r\n").encode(),
    "no final newline": OLD_KERNEL.rstrip().encode(),
    "bom and gbk": b"\xef\xbb\xbf" + OLD_KERNEL.encode() + "// 核\n".encode("gbk"),
    "first line": b"#include <THC/THC.h>\n" + OLD_KERNEL.encode(),
}


def step(repo, name):
    command = steps.command(repo / ".envsolve", repo.parent / "env", name)
    if name == "unpatch":
        command = ["bash", repo / ".envsolve/setup.sh", "--undo-patches"]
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
    for name in ("patch", "unpatch"):
        done = step(repo, name)
        assert (done.returncode, "op.cu" in done.stderr) == (1, True)
    assert (repo / "op.cu").read_text() == "rewritten\n"
    assert [path.read_text() for path in repo.glob(".envsolve-originals/*.orig")] == [OLD_KERNEL]
    assert step(repo, "unpatch").returncode == 0


LINES = st.lists(st.sampled_from([b"}\n", b"\n", *(b"%d\n" % n for n in range(30))]), max_size=25)


@given(LINES, LINES)
def test_a_diff_applies_and_comes_back_out(old, new):
    old, new = b"first\n" + b"".join(old), b"first\nnew\n" + b"".join(new)
    hunks = diffs.parse(diffs.between(old, new))[1]
    assert diffs.patched(old, hunks) == new
    assert diffs.taken_back(b"mine\n" + new, old, new) in (None, b"mine\n" + old)


@pytest.mark.parametrize("change", [b"", b"c\nnew\n", b"C\n"], ids=["delete", "insert", "replace"])
@pytest.mark.parametrize("edit", [(b"b\n", b"B\n"), (b"d\n", b"D\n"), (b"a\n", b"a\nx\n")])
def test_a_hunk_fits_once_beside_an_edit(change, edit):
    old = b"a\nb\nc\nd\ne\n"
    new = old.replace(b"c\n", change)
    hunks = diffs.parse(diffs.between(old, new))[1]
    assert diffs.patched(old.replace(*edit), hunks) == new.replace(*edit)
    assert diffs.patched(new.replace(*edit), hunks) == new.replace(*edit)


def test_a_checkout_with_other_line_endings_keeps_them(repo):
    (repo / "op.cu").write_bytes(SOURCES["crlf"])
    step(repo, "patch")
    assert (repo / "op.cu").read_bytes() == SOURCES["crlf"].replace(b"AT_CHECK", b"TORCH_CHECK")


def test_a_plan_that_needs_no_patch_takes_the_old_one_back(repo):
    step(repo, "patch")
    resolved(repo, "--torch", "1.4", gpu="V100")
    step(repo, "patch")
    assert (repo / "op.cu").read_text() == OLD_KERNEL
