"""Code that the authors take from another repo: cloned into their own, or only linked to."""

import json
import subprocess
import sys

import pytest

import envsolve
from envsolve.model.failures import Failure
from envsolve.repair.repairers import linked
from envsolve.setup import clones
from tests import index
from tests.diagnosis.environments import search_for
from tests.fetching.support import package

URL = "https://github.com/lab/norms.git"
CLONE = f"git clone {URL}"


@pytest.fixture
def planned(make_repo, upstream):
    upstream("lab/norms", "2020-01-01", {"sync/__init__.py": "AGE = 'first'"}, tag="v1")
    upstream("lab/norms", "2021-01-01", {"sync/__init__.py": "AGE = 'theirs'"})
    upstream("lab/norms", "2025-01-01", {"sync/__init__.py": "AGE = 'too new'"})

    def plan(steps, code, **flags):
        readme = "\n".join(["# Paper", "## Install", "```", "git clone x/repo", *steps, "```"])
        files = {"README.md": readme, "train.py": f"{code}\nprint(AGE)", "nets/__init__.py": ""}
        repo = make_repo(files)
        return repo, envsolve.resolve(repo, gpu="sm_86", as_of="2022-01-01", **flags)

    return plan


def filled(repo, plan):
    envsolve.emit(plan, repo / ".envsolve")
    file = repo / ".envsolve/envsolve.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"repo_date": "2022-01-01"}))
    clones.fetch_clones(envsolve.read_plan(repo))
    return subprocess.check_output([sys.executable, "-B", "train.py"], cwd=repo, text=True).strip()


@pytest.mark.parametrize(
    ("steps", "code", "age"),
    [
        (["cd nets", CLONE, "cp -rf norms/sync ."], "from nets.sync import AGE", "theirs"),
        ([CLONE, "mv norms/sync nets/bn"], "from nets.bn import AGE", "theirs"),
        ([f"{CLONE} ../norms", "ln -s ../norms/sync sync"], "from sync import AGE", "theirs"),
        ([CLONE], "from norms.sync import AGE", "theirs"),
        ([CLONE], "import sys\nsys.path.append('norms')\nfrom sync import AGE", "theirs"),
        ([CLONE, "cd norms", "git checkout v1"], "from norms.sync import AGE", "first"),
    ],
)
def test_a_folder_that_the_authors_clone_is_filled(planned, steps, code, age):
    repo, plan = planned(steps, code)
    assert not plan.left_out
    assert filled(repo, plan) == age
    assert set(envsolve.resolve(repo, gpu="sm_86").recipe.clones) <= set(plan.recipe.clones)


def test_the_users_own_folder_stays(planned):
    repo, plan = planned([CLONE, "cp -r norms/sync ."], "from sync import AGE")
    (repo / "sync").mkdir()
    (repo / "sync/__init__.py").write_text("AGE = 'mine'")
    assert filled(repo, plan) == "mine"


def test_no_link_leads_a_clone_out_of_the_repo(planned, tmp_path):
    repo, plan = planned([f"{CLONE} ext/norms"], "from ext.norms.sync import AGE")
    (tmp_path / "elsewhere").mkdir()
    (repo / "ext").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(envsolve.EnvsolveError, match="out of the repo"):
        filled(repo, plan)
    assert not list((tmp_path / "elsewhere").iterdir())


@pytest.mark.parametrize(
    ("code", "flags", "why"),
    [
        ("AGE = 1", {}, "it works outside the repo"),
        ("from norms import AGE", {"sources": "pypi,conda-forge"}, "--sources lacks `vendor`"),
        ("from norms import AGE", {"skip": ["norms"]}, "it works outside the repo"),
    ],
)
def test_a_clone_that_setup_does_not_make_is_listed(planned, code, flags, why):
    _, plan = planned([CLONE], code, **flags)
    assert not plan.recipe.clones
    assert next(item for item in plan.left_out if item.name == CLONE).why.endswith(why)


def test_a_linked_repo_is_only_suggested(make_repo, upstream, pypi):
    setup = "from setuptools import setup\nsetup(name='posekit-tools')"
    upstream(
        "lab/PoseKit", "2020-01-01", {"api/setup.py": setup, "api/posekittools/__init__.py": ""}
    )
    upstream("lab/posekit-paper", "2020-01-01", {"setup.py": setup})
    links = "After https://github.com/lab/posekit-paper.\n[API](https://github.com/lab/PoseKit.git)"
    repo = make_repo({"README.md": links, "train.py": "import posekittools"})
    plan = envsolve.resolve(repo, gpu="sm_86")
    failure = Failure(kind="missing-module", module="posekittools.coco", file="train.py", detail="")
    (found,) = search_for(plan, repo / "env", failure).suggestions()
    assert "README.md:2" in found.summary
    wanted = "posekit-tools @ git+https://github.com/lab/PoseKit#subdirectory=api"
    assert found.fix == f"envsolve add '{wanted}'"
    assert linked.holder(plan, "posekitother") == ("", "")
    barred = envsolve.resolve(repo, gpu="sm_86", sources="pypi,conda-forge")
    assert linked.holder(barred, "posekittools") == ("", "")


@pytest.mark.parametrize(("wheel", "taken"), [(True, "1.2"), (False, "1.3")])
def test_an_sdist_that_does_not_build_gives_way(paper, pypi, wheel, taken):
    index.publish_sdist(
        pypi, "tool", "1.0", package("tool") | {"backend.py": "raise SystemExit(1)"}
    )
    for version in ("1.1", "1.2", "1.3"):
        index.publish_sdist(pypi, "tool", version, package("tool"))
    if wheel:
        index.publish(pypi, "tool", "1.2")
    repo = paper("tool==1.0").read()
    assert [change.requirement for change in repo.changes_for("tool")] == [f"tool=={taken}"]
    assert paper("tool==1.0", strict=True).read().changes_for("tool") == []
