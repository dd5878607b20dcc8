"""`add`, `remove` and `--with`."""

import json
import os
import subprocess

import pytest

import envsolve
from envsolve.model.errors import InputError, NoSolution
from envsolve.planning.additions import lines_for
from envsolve.setup.environment import Environment
from tests.locking.papers import installed, listed, package, snapshot
from tests.safety.stand_ins import commit
from tests.support import OLD_KERNEL, REPO, cli, resolved

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-in for conda is a shell script")


def test_each_of_pips_spellings_gives_a_named_line(make_repo, tmp_path, monkeypatch):
    folder = make_repo(package("mine"), "its folder")
    commit(folder)
    (tmp_path / "more.txt").write_bytes("# mine\r\ntqdm>4\r\n-e ./its folder\r\n".encode("utf-16"))
    monkeypatch.chdir(tmp_path)
    url = folder.as_uri()
    typed = ["./its folder", f"{folder}[fast]", url, f"git+{url}", "mine @ its folder", "timm <1"]
    assert lines_for(typed, ["its folder"], [tmp_path / "more.txt"]) == [
        *(f"mine @ {url}", f"mine[fast] @ {url}", f"mine @ {url}", f"mine @ git+{url}"),
        *(f"mine @ {url}", "timm<1", f"-e mine @ {url}", "tqdm>4", f"-e mine @ {url}"),
    ]


@pytest.mark.parametrize("typed", ["./absent", "a b", "x @ ./absent", "-e timm", "."])
def test_what_pip_would_refuse_is_bad_input(typed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError):
        lines_for([typed], [], [])


def test_what_is_added_fits_what_is_there_and_remove_takes_it_back(papers):
    papers.publish("base", "1.0", "old = 1")
    papers.publish("base", "2.0", "new = 1", date="2024-01-01")
    papers.publish("leaf", "1.0")
    papers.publish("tuner", "1.0", "from base import old", "base", "leaf")
    papers.publish("tuner", "2.0", "from base import new", "base", "leaf", date="2024-01-01")
    papers.publish("broken", "1.0", "raise RuntimeError('no library')")
    papers.install(repo := papers.repo("base", code="import base"), "--as-of", "2021-01-01")
    prefix, before = repo / ".envsolve/env", snapshot(repo)
    for line in ("broken", "base==3"):
        result = cli("add", "--out", repo, line)
        assert (result.exit_code, snapshot(repo)) == (1, before), result.stderr
        assert installed(prefix) == {"base": "1.0"}

    assert cli("add", "--out", repo, "tuner").exit_code == 0
    assert installed(prefix) == listed(repo) == {"base": "1.0", "tuner": "1.0", "leaf": "1.0"}
    assert "not added" in cli("remove", "--out", repo, "base").stderr
    assert json.loads(cli("remove", "--out", repo, "Tuner", "--json").stdout)["ready"]
    assert installed(prefix) == listed(repo) == {"base": "1.0"}


def test_a_compiled_folder_brings_a_toolkit_that_the_environment_can_take(make_repo, tmp_path):
    repo = make_repo({"requirements.txt": "torch==2.1.2", "train.py": "import torch"})
    plain = envsolve.resolve(repo, gpu="sm_86")
    (state := tmp_path / "env/envsolve").mkdir(parents=True)
    (state / "toolchain").write_text(plain.toolchain_line())
    environment = Environment(state.parent, state.parent)
    compiled = envsolve.resolve(repo, gpu="sm_86", with_=str(make_repo(REPO, "ops")))
    assert (bool(compiled.toolkit), environment.unfit(compiled)) == (True, "")
    assert environment.unfit(envsolve.resolve(repo, gpu="sm_86", torch="2.2"))


def test_each_repo_keeps_its_pins_date_builds_and_patches(make_repo):
    new = make_repo({"requirements.txt": "torch>=2\neinops==0.7.0\nsix", "train.py": ""}, "new")
    old = make_repo(
        REPO | {"op.cu": OLD_KERNEL, "requirements.txt": "tqdm\nsix<2\nfire==0.4"}, "old"
    )
    for repo, day in ((new, "2024-03-01"), (old, "2021-03-01")):
        env = os.environ | {f"GIT_{who}_DATE": f"{day}T12:00Z" for who in ("AUTHOR", "COMMITTER")}
        git = "git init -q; git add .; git -c user.name=a -c user.email=a@example.org commit -qm a"
        subprocess.run(git, shell=True, cwd=repo, env=env, check=True)
    plan = resolved(new, "--with", old)
    packages = plan["recipe"]["packages"]
    assert {"einops==0.7.0", "fire==0.4", "six<2", "tqdm"} <= set(packages["requirements"])
    assert (packages["as_of"], dict(packages["earlier"])["tqdm"]) == ("2024-03-01", "2021-03-01")
    assert (plan["builds"], plan["others"][0]["builds"][0]["path"]) == ([], ".")
    assert (plan["flags"][-2:], bool(plan["toolkit"])) == (["--with", "../old"], True)
    (patch,) = new.glob(".envsolve/with/1-old/patches/*.patch")
    assert "TORCH_CHECK" in patch.read_text()
    assert cli("resolve", new, "--check").exit_code == 0


def test_a_clash_names_both_pins_and_a_flag_that_settles_it(make_repo):
    first = make_repo({"requirements.txt": "six==1.15.0"}, "first")
    second = make_repo({"requirements.txt": "\nsix==1.16.0"}, "second")
    with pytest.raises(NoSolution) as caught:
        envsolve.resolve(first, gpu="sm_86", with_=str(second))
    assert caught.value.conflict == (
        "requirements.txt:1 asks for six==1.15.0, but "
        "../second/requirements.txt:2 asks for six==1.16.0",
    )
    assert "--with 'six==1.16.0'" in caught.value.ways_out[0]
    plan = envsolve.resolve(first, gpu="sm_86", with_=[str(second), "six==1.16.0"])
    assert [(d.stated, d.chosen) for d in plan.deviations] == [("==1.15.0", "==1.16.0")]


@pytest.mark.parametrize("value", ["./absent", "a b", "x>>1", "."])
def test_a_bad_value_of_with_changes_nothing(make_repo, monkeypatch, value):
    resolved(repo := make_repo(REPO))
    before = snapshot(repo)
    monkeypatch.chdir(repo)
    for command in ("resolve", "install"):
        result = cli(command, "--with", value)
        assert (result.exit_code, snapshot(repo)) == (2, before), result.stderr


def test_two_repos_start_in_one_environment_and_either_can_fail_it(papers):
    papers.publish("one", "1.0")
    papers.publish("two", "1.0")
    first = papers.repo("one", code="import one")
    second = papers.repo("two", code="import two", name="second")
    starts = json.loads(papers.install(first, "--with", second).stdout)["starts"]
    assert [start["entry"] for start in starts] == ["train.py", "../second/train.py"]
    (second / "train.py").write_text("from two import absent")
    result = cli("verify", first)
    assert (result.exit_code, "Not ready, in ../second" in result.stdout) == (1, True)


def test_with_no_repo_the_packages_are_installed_and_imported(papers, tmp_path):
    papers.publish("one", "1.0")
    (empty := tmp_path / "empty").mkdir()
    starts = json.loads(papers.install(empty, "--with", "one").stdout)["starts"]
    assert [(start["entry"], start["ok"]) for start in starts] == [("import of one", True)]


def test_with_no_repo_the_stack_is_a_current_one(tmp_path):
    asked = ["torch", "flash-attn", "pytorch3d"]
    plan = envsolve.resolve(tmp_path, gpu="RTX 4090", with_=asked)
    assert tuple(map(int, plan.torch.version.split(".")[:2])) >= (2, 8)
    assert envsolve.resolve(tmp_path, gpu="RTX 4090", with_="torch==2.3.1").torch.version == "2.3.1"


def test_another_gpu_keeps_the_toolchain_that_serves_it(make_repo):
    repo = make_repo(REPO)
    first = resolved(repo, gpu="RTX 5090")
    second = resolved(repo, gpu="RTX 3090")
    assert [second[part] for part in ("torch", "python")] == [first["torch"], first["python"]]
    assert (second["arch_list"], second["deviations"][0]["name"]) == (["8.6"], "torch")
    assert resolved(repo, "--fresh", gpu="RTX 3090")["torch"]["version"] == "2.1.2"
