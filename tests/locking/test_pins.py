"""`resolve` pins every package, and each written file gives what `install` gives."""

import ensurepip
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import tomli
import yaml
from msgspec.structs import replace
from packaging.pylock import Pylock

import envsolve
from envsolve import read_plan
from envsolve.locking.uv_errors import UvError
from envsolve.planning.pinning.solving import later_python
from envsolve.planning.replanning import refreshed
from tests.locking.papers import FLAGS, PYTHON, installed, listed, package, snapshot, uv_install
from tests.support import cli

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-in for conda is a shell script")
OLD_CODE = "import collections, top\nprint(collections.Sequence.__name__)"


@pytest.fixture
def repo(papers):
    papers.publish("top", "1.0", "", "leaf")
    papers.publish("leaf", "1.0")
    papers.publish("leaf", "2.0", date="2023-01-01")
    return papers.repo("top", code=OLD_CODE)


def test_every_file_holds_every_package_as_of_the_repos_date(papers, repo):
    papers.resolve(repo, "--as-of", "2021-01-01")
    out = repo / ".envsolve"
    assert listed(repo) == {"top": "1.0", "leaf": "1.0"}
    conda = yaml.safe_load((out / "environment.yml").read_text())
    *specs, pip = conda["dependencies"]
    assert conda["channels"] == ["conda-forge", "nodefaults"]
    assert specs == ["pip=25=0", f"python={PYTHON}.1=0", "uv=0.12=0", "zlib=1.2=0"]
    assert "leaf==1.0" in pip["pip"]
    pixi = tomli.loads((out / "pixi.toml").read_text())
    assert (pixi["pypi-dependencies"]["leaf"], "pypi-options" in pixi) == ("==1.0", False)
    assert (out / pixi["pypi-dependencies"]["envsolve-compat"]["path"]).is_file()
    lock = Pylock.from_dict(tomli.loads((out / "pylock.toml").read_text()))
    assert {p.name: str(p.version) for p in lock.packages}["leaf"] == "1.0"
    assert "/pylock.toml" in (out / ".gitignore").read_text()  # it names the mirror
    assert papers.registry.url not in (out / "envsolve.json").read_text()


@pytest.mark.parametrize("file", ["requirements.txt", "pylock.toml"])
def test_a_file_alone_restores_the_authors_behaviour_from_any_folder(papers, repo, tmp_path, file):
    papers.resolve(repo, "--as-of", "2021-01-01")
    python = uv_install(tmp_path / "venv", repo / ".envsolve" / file, cwd="/")
    assert installed(tmp_path / "venv") == listed(repo)
    assert subprocess.check_output([python, "train.py"], cwd=repo, text=True) == "Sequence\n"


def test_an_sdist_is_pinned_with_its_dependencies_and_none_of_its_code_runs(papers, tmp_path):
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')"
    requires = "leaf<2\n\n[extra]\nabsent>=3.\n\n[:os_name === 'nt']\nabsent\n"
    papers.publish(
        "old", "1.0", {"setup.py": trap, "old.egg-info/requires.txt": requires}, sdist=True
    )
    papers.registry.sdist("own", "1.0", trap)
    for version in ("1.0", "2.0"):
        papers.publish("leaf", version)
    papers.resolve(repo := papers.repo("old", "own"))
    assert listed(repo) == {"old": "1.0", "own": "1.0", "leaf": "1.0"}
    assert read_plan(repo).pins.unfit == ("old",)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("why", ["--offline", "does not answer"])
def test_without_an_index_the_plan_is_written_and_says_that_it_is_not_pinned(
    papers, repo, dead_url, monkeypatch, why
):
    monkeypatch.setenv("UV_INDEX_URL", dead_url)
    last = papers.resolve(repo, *[why] * (why == "--offline")).stdout.splitlines()[-1]
    assert "not pinned" in last and why in last
    for name in ("environment.yml", "requirements.txt", "pixi.toml"):
        assert "# Not pinned" in (repo / ".envsolve" / name).read_text()


def test_a_mirror_that_lacks_the_planned_torch_is_no_conflict(papers):
    last = papers.resolve(papers.repo("torch==2.5.1")).stdout.splitlines()[-1]
    assert "not pinned" in last and "torch==2.5.1" in last


def test_a_conflict_is_an_error_and_leaves_the_files(papers, repo):
    papers.resolve(repo)
    before = snapshot(repo)
    result = cli("resolve", repo, "--with", "absent")
    assert (result.exit_code, "absent" in result.stderr, snapshot(repo)) == (1, True, before)


def test_pins_stay_for_another_gpu_and_a_newer_release_until_fresh(papers, repo):
    papers.resolve(repo)
    papers.publish("leaf", "3.0", date="2024-01-01")
    (repo / "requirements.txt").write_text("top\nlate")
    papers.publish("late", "1.0")
    assert cli("resolve", repo, "--gpu", "sm_120").exit_code == 0
    assert listed(repo) == {"top": "1.0", "leaf": "2.0", "late": "1.0"}
    papers.resolve(repo, "--fresh")
    assert listed(repo)["leaf"] == "3.0"


def test_the_authors_lock_holds_even_beyond_the_repos_date(papers):
    for version, date in (("1.0", "2019"), ("2.0", "2020"), ("3.0", "2022"), ("4.0", "2023")):
        papers.publish("top", version, "", "leaf", date=f"{date}-01-01")
        papers.publish("leaf", version, date=f"{date}-01-01")
    entry = '[[packages]]\nname = "{}"\nversion = "{}"\n'
    lock = 'lock-version = "1.0"\n' + entry.format("top", "1.0") + entry.format("leaf", "3.0")
    repo = papers.repo("top", **{"pylock.toml": lock})
    papers.resolve(repo, "--as-of", "2021-01-01")
    assert listed(repo) == {"top": "1.0", "leaf": "3.0"}


def test_install_takes_the_pins_and_check_passes_after_it_and_after_a_lock(papers, repo, tmp_path):
    papers.resolve(repo)
    papers.publish("leaf", "3.0", date="2024-01-01")
    papers.install(repo)
    assert installed(repo / ".envsolve/env") == listed(repo) == {"top": "1.0", "leaf": "2.0"}
    assert "zlib=1.2=0" in (tmp_path / "conda.log").read_text()
    assert cli("resolve", repo, "--check").exit_code == 0
    assert cli("lock", repo).exit_code == 0
    assert "leaf==2.0" in (repo / ".envsolve/requirements.lock").read_text()
    (repo / "README.md").write_text("Our paper.\n\nTo train, run `python train.py`.\n")
    assert cli("resolve", repo, "--check").exit_code == 0
    assert cli("lock", repo, "--upgrade").exit_code == 0
    assert listed(repo)["leaf"] == "3.0"


def test_check_passes_over_wording_and_not_over_a_version(make_repo):
    repo = make_repo({"requirements.txt": "torch==2.1.2\ntqdm"})
    cli("resolve", repo, "--gpu", "sm_86")
    file = repo / ".envsolve/envsolve.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"warnings": ["Said otherwise."]}))
    assert cli("resolve", repo, "--check").exit_code == 0
    (repo / "requirements.txt").write_text("torch==2.1.2\ntqdm<4")
    assert cli("resolve", repo, "--check").exit_code == 1


def test_a_repair_is_written_back(papers):
    papers.publish("hub", "0.5", "old = 1")
    papers.publish("hub", "1.0")
    papers.resolve(repo := papers.repo("hub", code="from hub import old"))
    assert listed(repo) == {"hub": "1.0"}
    papers.install(repo)
    assert listed(repo) == {"hub": "0.5"}
    assert "hub-0.5" in (repo / ".envsolve/pylock.toml").read_text()


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="its own pip refuses what is malformed")
def test_what_pip_refuses_as_published_and_the_repos_own_package_install_from_the_file(
    papers, make_repo, tmp_path
):
    pip = next(Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl"))
    with zipfile.ZipFile(pip) as wheel:
        code = {name: wheel.read(name) for name in wheel.namelist() if name.startswith("pip/")}
    papers.publish("pip", "23.0", code)
    papers.publish("leaf", "1.0")
    papers.publish("top", "1.0", "", "leaf (>=0.1.*)")
    readme = "```\npip install -e .\npython train.py\n```"
    files = package("paper") | {"README.md": readme}
    repo = make_repo(files | {"requirements.txt": "top", "train.py": "import top"}, "a paper")
    assert cli("resolve", repo, *FLAGS).exit_code == 0
    assert read_plan(repo).pins.unfit == ("top",)
    uv_install(prefix := tmp_path / "venv", ".envsolve/requirements.txt", cwd=repo)
    assert installed(prefix)["top"].partition("+")[0] == "1.0"
    assert ">=0.1.*" not in next(prefix.glob("lib/*/*/top-*/METADATA")).read_text()
    (repo / "paper.py").write_text("import top\ndef main():\n    print('edited')\n")
    assert subprocess.check_output([prefix / "bin/paper"], text=True) == "edited\n"


def test_a_marker_that_pip_cannot_evaluate_makes_a_release_unfit(papers):
    files = {"zmq.egg-info/requires.txt": "[:implementation_name === 'pypy']\ncffi", "setup.py": ""}
    papers.publish("zmq", "1.0", files, sdist=True)
    papers.resolve(repo := papers.repo("zmq"))
    assert (listed(repo), read_plan(repo).pins.unfit) == ({"zmq": "1.0"}, ("zmq",))


def test_the_api_pins_a_written_folder(repo):
    folder = envsolve.emit(envsolve.resolve(repo, gpu="sm_86", python=PYTHON, sources=FLAGS[-1]))
    assert "leaf==2.0" in envsolve.pin(folder).pins.pip
    assert listed(repo)["leaf"] == "2.0"


def test_a_package_that_brings_torch_gets_a_torch_that_serves_the_gpu(papers):
    papers.publish("hidden", "1.0", "", "torch")
    papers.publish("numpy", "1.26")
    papers.publish("setuptools", "69.0")
    papers.publish("torch", "9.0")
    repo = papers.repo("hidden")
    assert envsolve.resolve(repo, gpu="sm_86").torch is None
    papers.resolve(repo, "--as-of", "2024-01-01")
    assert (read_plan(repo).torch.version, listed(repo)["torch"]) == ("2.1.2", "2.1.2")


def test_a_pin_that_would_name_a_file_elsewhere_is_damage(papers, repo):
    papers.resolve(repo)
    file = repo / ".envsolve/envsolve.json"
    file.write_text(file.read_text().replace("leaf==2.0", "leaf===../../../x"))
    assert "is not a pin" in cli("status", repo).stderr


@pytest.mark.parametrize("command", ["resolve", "install"])
def test_a_plan_that_was_never_pinned_keeps_what_is_installed(papers, repo, command):
    papers.resolve(repo, "--offline")
    subprocess.run(["bash", repo / ".envsolve/setup.sh"], check=True)
    papers.publish("leaf", "3.0", date="2024-01-01")
    getattr(papers, command)(repo)
    assert installed(repo / ".envsolve/env") == listed(repo) == {"top": "1.0", "leaf": "2.0"}


def test_a_file_alone_patches_python_code_as_it_loads(papers, tmp_path):
    code = "class T:\r\n    cuda = dict\r\nprint(*T().cuda(async=True))\r\n"
    repo = papers.repo(code=f"import own\r\n{code}", **{"own.py": code})
    papers.publish("leaf", "1.0")
    (repo / "requirements.txt").write_text("leaf")
    papers.resolve(repo)
    assert "setup.sh" not in (repo / ".envsolve/requirements.txt").read_text()
    python = uv_install(tmp_path / "venv", repo / ".envsolve/requirements.txt", cwd="/")
    assert (
        subprocess.check_output([python, "train.py"], cwd=repo, text=True) == "non_blocking\n" * 2
    )
    assert (repo / "own.py").read_bytes() == code.encode()


def test_a_pin_is_raised_where_the_resolved_set_no_longer_works_with_it(papers):
    papers.publish("engine", "1.0", "", "transformers>=4.52")
    papers.publish("transformers", "4.56.0")
    for version in ("1.0.1", "1.3.0", "1.9.0"):
        papers.publish("accelerate", version)
    for name, version in {"numpy": "1.26", "setuptools": "69.0", "torch": "2.1.2"}.items():
        papers.publish(name, version)
    repo = papers.repo("engine", "accelerate==1.0.1")
    papers.resolve(repo, "--as-of", "2024-01-01")
    assert listed(repo)["accelerate"] == "1.3.0"


@pytest.mark.parametrize(("fixed", "moved"), [("", ["python>=3.10"]), ("==3.9.*", [])])
def test_python_moves_on_for_a_requirement_unless_the_user_chose_it(make_repo, fixed, moved):
    repo = make_repo({"train.py": "import torch", ".python-version": "3.9"})
    plan = envsolve.resolve(repo, gpu="sm_86")
    error = UvError(
        "No solution found: Because the requested Python version (>=3.9.99) does not satisfy "
        "Python>=3.10 and you require math-verify[antlr4-11-0], we can conclude that ..."
    )
    request = replace(plan.request, python=fixed)
    repairs = tuple(filter(None, [later_python(replace(plan, request=request), error)]))
    assert (plan.python, [repair.requirement for repair in repairs]) == ("3.9", moved)
    again = refreshed(plan, repo / ".envsolve", replace(request, repairs=repairs))
    assert again.python == ("3.10" if moved else "3.9")
