"""Installing companions, seen by its effects: a real venv and pip, tiny sdists and git repos."""

import os
import shutil
import subprocess

import uv
from msgspec.structs import replace

from envsolve.index.downloads import cache_folder
from envsolve.output.plans import kept
from envsolve.probe.staleness import stale_builds
from envsolve.repair import changes
from tests import index
from tests.fetching.support import package
from tests.support import KERNEL, OLD_KERNEL

TOOL = "git+https://github.com/lab/tool.git"


def test_an_unread_sdist_is_built_beside_torch_with_its_variables_once(paper, pypi):
    sdist = index.publish_sdist(pypi, "diso", "1.0", package("diso"))
    repo = paper("diso==1.0")
    assert repo.run().returncode == 0
    assert (repo.site / "diso/switch").read_text() == "1"
    sdist.unlink()
    assert repo.run().returncode == 0


def test_an_unread_git_repo_is_built_as_of_the_repos_date(paper, upstream):
    upstream("openai/CLIP", "2022-01-01", package("clip"))
    upstream("openai/CLIP", "2024-01-01", {"op.cu": "too new"})
    repo = paper("clip @ git+https://github.com/openai/CLIP.git")
    assert repo.run().returncode == 0
    assert (repo.site / "clip/op.cu").read_text() == KERNEL


def test_setup_alone_fetches_and_patches_and_then_builds_offline(paper, upstream, pypi, tmp_path):
    upstream("lab/tool", "2022-01-01", package("tool", OLD_KERNEL))
    index.publish_sdist(pypi, "other", "1.0", package("other", OLD_KERNEL))
    repo = paper(TOOL, "other").read()
    shutil.rmtree(cache_folder())
    assert repo.run("sources").returncode == 0
    assert not (repo.site / "tool").exists()
    for place in (cache_folder(), tmp_path / "github", pypi / "other"):
        shutil.rmtree(place)
    assert repo.run().returncode == 0
    for name in ("tool", "other"):
        assert "TORCH_CHECK" in (repo.site / name / "op.cu").read_text()


def test_one_failure_does_not_stop_the_others(paper, upstream, pypi):
    upstream("lab/tool", "2022-01-01", package("tool") | {"backend.py": "raise SystemExit(1)"})
    index.publish_sdist(pypi, "other", "1.0", package("other"))
    repo = paper(TOOL, "other").read()
    assert list(repo.companions) == ["tool", "other"]
    assert "did not build: tool;" in repo.run().stderr
    assert repo.run("missing").stdout == "['tool']\n"


def test_an_archive_is_taken_from_find_links_and_must_be_the_planned_one(paper, pypi, monkeypatch):
    sdist = index.publish_sdist(pypi, "tool", "1.0", package("tool"))
    repo = paper("tool").read()
    shutil.rmtree(cache_folder())
    shutil.copy(sdist, repo.repo.parent)
    index.publish_sdist(pypi, "tool", "1.0", package("tool", "changed"))
    assert "its hash differs" in repo.run("sources").stderr
    monkeypatch.setenv("PIP_FIND_LINKS", str(repo.repo.parent))
    assert repo.run().returncode == 0
    assert (repo.site / "tool/op.cu").read_text() == KERNEL


def test_an_editable_dependency_shows_the_folders_that_its_wheel_would_lack(paper, upstream):
    develop = """import os, zipfile
def build_editable(folder, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(folder + "/tool-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tool.pth", os.getcwd())
        metadata = "Metadata-Version: 2.1\\nName: tool\\nVersion: 1"
        wheel.writestr("tool-1.dist-info/METADATA", metadata)
        wheel.writestr("tool-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("tool-1.dist-info/RECORD", "")
    return "tool-1-py3-none-any.whl"
"""
    files = package("tool") | {"backend.py": develop, "taming/model.py": "NAME = 'vq'"}
    upstream("lab/tool", "2022-01-01", files)
    repo = paper(f"-e {TOOL}#egg=tool").read()
    assert repo.run().returncode == 0
    code = "from taming.model import NAME; print(NAME)"
    assert subprocess.check_output([repo.prefix / "bin/python", "-c", code]) == b"vq\n"


def test_a_wheel_that_would_crash_on_the_gpu_is_edited(paper, pypi):
    file = "xformers/ops/fmha/dispatch.py"
    index.publish(pypi, "xformers", "0.0.30", files={file: "_USE_FLASH_ATTENTION_3 = True\n"})
    repo = paper("xformers==0.0.30", gpu="RTX 5090", torch="2.7.0")
    assert repo.run().returncode == 0
    assert (repo.site / file).read_text() == "_USE_FLASH_ATTENTION_3 = False\n"


def test_a_commit_that_was_chosen_by_date_and_fails_gives_way_once(paper, upstream):
    upstream(
        "lab/tool", "2022-01-01", package("tool") | {"backend.py": "raise SystemExit(1)"}, "v1.0"
    )
    newest = upstream("lab/tool", "2025-01-01", package("tool"))
    repo = paper(TOOL).read()
    assert repo.run().returncode == 1
    assert paper(TOOL + "@v1.0").read().changes_for("tool") == []
    (change,) = repo.changes_for("tool")
    assert changes.no_effect_on_plan(change, None, repo.plan) == "the plan still has that commit"
    request, _ = changes.applied([change], repo.plan.request)
    paper(TOOL)
    repo.plan = kept(repo.solve(request), repo.plan)
    assert repo.read().companions["tool"].source.commit == newest
    assert repo.changes_for("tool") == []
    assert repo.run().returncode == 0


def test_an_edit_of_a_fetched_source_is_built(paper, upstream):
    upstream("lab/tool", "2022-01-01", package("tool"))
    repo = paper(TOOL).read()
    assert repo.run().returncode == 0
    (kernel,) = repo.prefix.glob("envsolve/src/tool-*/op.cu")
    assert stale_builds(repo.prefix / "envsolve", repo.folder) == []
    kernel.write_text(KERNEL + "// mine")
    assert "op.cu has changed" in stale_builds(repo.prefix / "envsolve", repo.folder)[0]
    assert repo.run().returncode == 0
    assert (repo.site / "tool/op.cu").read_text().endswith("// mine")


def test_an_edit_of_an_added_folder_is_installed(paper, make_repo, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(uv.find_uv_bin()), prepend=os.pathsep)
    script = "from setuptools import setup; setup(name='mine', version='1', packages=['mine'])"
    folder = make_repo({"setup.py": script, "mine/__init__.py": "V = 1"}, "mine")
    repo = paper()
    repo.plan = repo.solve(replace(repo.plan.request, added=(f"mine @ {folder.as_uri()}",)))
    for text in ("V = 1", "V = 2"):
        (folder / "mine/__init__.py").write_text(text)
        assert repo.run().returncode == 0
        assert (repo.site / "mine/__init__.py").read_text() == text
        assert stale_builds(repo.prefix / "envsolve", repo.folder) == []
