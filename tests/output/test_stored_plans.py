"""Plans that released versions wrote keep opening. The fixtures are never written again."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from envsolve import emit, read_plan, resolve
from envsolve.output import record
from envsolve.output.plans import stored
from tests.support import OLD_KERNEL, SETUP, cli

FIXTURES = Path(__file__).with_name("fixtures")


def within(old, new):
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return old == new


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("format-*")))
def test_a_stored_plan_opens_whole_and_its_locks_stay_valid(folder):
    written, plan = json.loads((folder / "envsolve.json").read_text()), read_plan(folder)
    assert within(written, json.loads(msgspec.json.encode(stored(plan, folder))))
    assert plan.digest == written["digest"]


@pytest.fixture(params=["linux-64", "win-64"])
def repo(request, make_repo):
    """A repo as the first release left it: planned, locked and patched."""
    root = make_repo({"setup.py": SETUP})
    shutil.copytree(FIXTURES / f"format-1-{request.param}", root / ".envsolve")
    (root / ".envsolve/repo/originals").rename(root / ".envsolve-originals")
    for path in (root / ".envsolve/repo").iterdir():
        path.rename(root / path.name)
    return root


def test_its_flags_become_a_request(repo):
    request = read_plan(repo).request
    assert (request.gpu, request.glibc) == (("NVIDIA GeForce RTX 3090",), "2.28")
    assert str(request.as_of) == "2024-03-01"


def test_written_again_it_keeps_its_patch_and_its_locks(repo):
    out, plan = repo / ".envsolve", read_plan(repo)
    kept = {path: path.read_bytes() for path in (*out.glob("*.lock"), *out.glob("patches/*"))}
    emit(plan)
    assert {path: path.read_bytes() for path in kept} == kept
    assert read_plan(repo) == plan
    assert plan.digest in (out / "envsolve.json").read_text()


def test_the_files_of_a_runner_that_was_a_folder_go_and_the_users_stay(make_repo):
    repo = make_repo({"requirements.txt": "torch==2.1.2"})
    out = emit(resolve(repo, gpu="RTX 3090"))
    (out / ".gitattributes").write_text("# Written by envsolve\n* -text\n*.pyz -diff\n")
    old = {"steps/runner.py": "old", "steps/restored/calls.py": "old", "restored.json": "[]"}
    make_repo(old | {"steps/mine.py": "mine"}, "repo/.envsolve")
    names = [*old, *(path.name for path in out.glob("[!.]*") if path.is_file()), ".gitignore"]
    lines = [f"{record.checksum((out / name).read_bytes())} {name}" for name in names]
    (out / ".files").write_text("\n".join(["# Written by envsolve: its own files here.", *lines]))
    assert cli("resolve", repo).exit_code == 0
    assert [path.name for path in out.glob("steps/**/*")] == ["mine.py"]
    assert not any((out / name).exists() for name in (".files", "restored.json", "kept"))
    assert "\n*.pyz -diff\n" in (out / ".gitattributes").read_text()


def test_its_patches_are_undone(repo):
    assert "TORCH_CHECK" in (repo / "op.cu").read_text()
    assert cli("install", repo, "--undo-patches").exit_code == 0
    assert (repo / "op.cu").read_text() == OLD_KERNEL


def test_resolving_again_leaves_its_locks_valid(repo):
    digest = read_plan(repo).digest
    for _ in range(2):
        assert cli("resolve", repo, "--glibc", "2.35").exit_code == 0  # PyG needs more than 2.28
        assert read_plan(repo).digest == digest
    (repo / "requirements.txt").write_text((repo / "requirements.txt").read_text() + "einops\n")
    cli("resolve", repo)
    assert read_plan(repo).digest != digest
