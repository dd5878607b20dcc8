"""The working tree is the truth: whatever was done to a patched file, install builds it."""

import pytest

from tests.safety.stand_ins import commit, git, install, plan_of
from tests.support import OLD_KERNEL, cli

NEW_HAZARD = 'void more(at::Tensor y) { AT_CHECK(y.dim(), "flat"); }\n'


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("start", ["patched", "checked out", "committed"])
@pytest.mark.parametrize("line", ["// mine\n", NEW_HAZARD])
def test_an_edit_beside_a_patch_is_built_and_outlives_undoing(installed, start, line):
    if start == "checked out":
        git(installed, "checkout", ".")
    elif start == "committed":
        commit(installed)
    edit(installed / "op.cu", "// last\n", line)
    assert install(installed).exit_code == 0
    assert (installed / "op.cu").read_text() == (OLD_KERNEL + line).replace("AT_C", "TORCH_C")
    assert cli("resolve", installed, "--check").exit_code == 0
    assert install(installed, "--undo-patches").exit_code == 0
    assert (installed / "op.cu").read_text() == OLD_KERNEL + line


def test_an_edit_of_a_patched_line_is_built_as_it_is(installed):
    edit(installed / "op.cu", "on the CPU", "mine")
    text = (installed / "op.cu").read_text()
    result = install(installed)
    assert (result.exit_code, "cannot be taken back" in result.stderr) == (0, True)
    assert ((installed / "op.cu").read_text(), plan_of(installed)["patches"]) == (text, [])


def test_a_rename_is_followed_and_undoing_says_what_it_cannot_do(installed):
    git(installed, "mv", "op.cu", "new.cu")
    edit(installed / "setup.py", "op.cu", "new.cu")
    edit(installed / "new.cu", "// last\n", NEW_HAZARD)
    result = install(installed, "--undo-patches")
    assert (result.exit_code, "op.cu was moved or deleted" in result.stderr) == (1, True)
    assert install(installed).exit_code == 0
    assert "AT_CHECK" not in (installed / "new.cu").read_text()


def test_a_pull_is_built(installed, tmp_path):
    git(tmp_path, "clone", installed, "upstream")
    (tmp_path / "upstream/op.cu").write_text(NEW_HAZARD + OLD_KERNEL)
    commit(tmp_path / "upstream")
    git(installed, "stash")
    git(installed, "pull", tmp_path / "upstream")
    assert install(installed).exit_code == 0
    assert (installed / "op.cu").read_text().count("TORCH_CHECK") == 2


@pytest.mark.parametrize("crlf", ["false", "true"])
@pytest.mark.parametrize("patched", [True, False])
def test_a_colleagues_clone_agrees(installed, tmp_path, crlf, patched):
    if not patched:
        install(installed, "--undo-patches")
    commit(installed, "2026-06-30")
    git(tmp_path, "clone", "-c", f"core.autocrlf={crlf}", installed, "clone")
    clone = tmp_path / "clone"
    for repo in (installed, clone):
        assert cli("resolve", repo, "--check").exit_code == 0
    assert install(clone).exit_code == 0
    git(clone, "diff", "--exit-code", ".envsolve")
    (clone / "op.cu").write_bytes((clone / "op.cu").read_bytes() + NEW_HAZARD.encode())
    assert install(clone).exit_code == 0
    assert (clone / "op.cu").read_text().count("TORCH_CHECK") == 2
