"""Files that are meant for a commit hold no secret and no path of the user's."""

import datetime
import json
import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from envsolve import emit, output
from envsolve.model import private
from envsolve.model.errors import EnvsolveError
from tests.safety.stand_ins import commit, git
from tests.solver.support import machine, project, solve
from tests.support import REPO, cli, program

FLAGS = ("--gpu", "RTX 3090", "--sources", "pypi,conda-forge,vendor,pytorch")
README = """## Install
```sh
source local.sh
source .env
source settings.sh
pip install -e .
```
"""
SETTINGS = """export GH=CANARY1 pin=4711CANARY
hub login CANARY2
curl -H "Authorization: CANARY3" https://h.org/CANARY4
pip install -i https://h.org/CANARY5/simple rich
"""
REQUIREMENTS = """--extra-index-url https://u:CANARY@h.org/simple?key=CANARY
--extra-index-url https://g.org/CANARY/simple
a @ git+https://CANARY@h.org/a.git@v1
b @ https://h.org/t/CANARY/b-1-py3-none-any.whl?sig=CANARY
c @ file:///home/CANARY/c
/home/CANARY/d.whl
einops
"""
ADDED = [
    "e @ https://user:CANARY@h.org/e-1-py3-none-any.whl",
    "f @ git+https://CANARY@h.org/f.git@main#subdirectory=py",
    "g @ https://h.org/g-1-py3-none-any.whl?token=CANARY&a=1",
    "h @ https://h.org/t/CANARY/h-1.tar.gz",
    "i @ git+ssh://CANARY@h.org/i.git",
]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "CANARY"))
    return tmp_path / "CANARY"


def leaks(folder):
    """The lines with a canary, of all files there that `git add` would take."""
    git(folder, "init")
    git(folder, "add", "-A", ".")
    found = subprocess.run(["git", "grep", "-i", "canary", "."], cwd=folder, capture_output=True)
    return found.stdout.decode().splitlines()


def done(*words):
    result = cli(*words)
    assert result.exit_code == 0, result.stderr
    return result


@pytest.mark.parametrize("in_git", [True, False])
@pytest.mark.parametrize("flags", [(), ("--env", "second"), ("--platform", "win-64")])
def test_canaries_in_every_input(make_repo, home, in_git, flags):
    tracked = {"README.md": README, "go.py": "", "old/a.py": "", "settings.sh": "export GH=\n"}
    root = make_repo(REPO | tracked, "CANARY/repo")
    (root / "requirements.txt").unlink()
    if in_git:
        commit(root)
    own = dict.fromkeys(("local.sh", "settings.sh", ".env"), SETTINGS)
    own["requirements.txt"] = f"{REQUIREMENTS}not CANARY at all" if in_git else REQUIREMENTS
    own |= {"NOTES.md": f"## Setup\n```\n{SETTINGS}```", "env.txt": "CANARY"} if in_git else {}
    folder = root / ".envsolve" / ("envs/second" if "--env" in flags else "")
    local = [f"j @ {home}/j-1-py3-none-any.whl", f"k @ file://{root}/old"]
    own[f"{folder.relative_to(root)}/added.txt"] = "\n".join([*ADDED, *local])
    make_repo(own, "CANARY/repo")
    for name in ("logs/a.log", "kept/a", "env/a", "env.previous/a", "env.leaving-1/a", ".prefix"):
        program(folder / name, "CANARY")

    paths = ("--entry", root / "go.py", "--skip", "~/repo/old", "--extra", root)
    done("resolve", root, *FLAGS, *flags, *paths)

    assert leaks(folder) == []
    plan = output.read_plan(folder)
    assert "einops" in plan.recipe.packages.requirements
    assert set(plan.request.added) >= {*ADDED, local[1]}
    assert (folder / "private.json").stat().st_mode & 0o777 == 0o600
    done("resolve", root, "--check", *flags)
    assert done("resolve", root, *flags) and output.read_plan(folder) == plan


def test_a_value_that_the_user_filled_in_reaches_no_entrys_arguments(make_repo):
    script = "source keys.sh\npython train.py --lr 1e-3 --id $ID"
    files = {"README.md": "## Train\n`bash run.sh`", "train.py": "", "keys.sh": "ID="}
    root = make_repo(files | {"run.sh": script})
    commit(root)
    (root / "keys.sh").write_text("ID=CANARY")
    done("resolve", root, *FLAGS)
    assert leaks(root / ".envsolve") == []
    assert output.read_plan(root).recipe.starts[0].arguments == ("--lr", "1e-3", "--id", "$ID")


def test_another_clone_finds_the_files_up_to_date(make_repo, home, tmp_path, monkeypatch):
    root = make_repo(
        {"README.md": README, "tools/go.py": "", "requirements.txt": "rich"}, "CANARY/repo"
    )
    commit(root, day=datetime.date.today() + datetime.timedelta(days=1))  # later than its files
    added = "\n".join([*ADDED, f"j @ {home}/j-1-py3-none-any.whl", "k @ ./tools"])
    make_repo({"local.sh": SETTINGS, ".envsolve/added.txt": added}, "CANARY/repo")
    monkeypatch.chdir(root / "tools")
    done("resolve", root, *FLAGS, "--entry", "go.py")
    git(root, "add", ".envsolve")
    git(root, "commit", "-m", "plan")
    git(tmp_path, "clone", root, "other")
    monkeypatch.chdir(tmp_path / "other")
    monkeypatch.setenv("HOME", str(tmp_path / "someone"))
    done("resolve", "--check")
    added = output.read_plan(tmp_path / "other").request.added
    assert f"k @ file://{tmp_path}/other/tools" in added
    with pytest.raises(EnvsolveError, match="envsolve add 'j @ PATH'"):
        private.require_local_files(added)


def test_a_stored_plan_with_secrets_is_scrubbed_when_it_is_next_written(make_repo):
    root = make_repo(REPO | {"go.py": "", ".envsolve/added.txt": ADDED[0]})
    done("resolve", root, *FLAGS, "--entry", "go.py")
    folder = root / ".envsolve"
    (folder / "private.json").unlink()
    for name in ("envsolve.json", "added.txt"):
        text = (folder / name).read_text().replace("//h.org", "//user:CANARY@h.org")
        (folder / name).write_text(text)
    stored = json.loads((folder / "envsolve.json").read_text())
    stored["request"]["entry"] = ["/home/CANARY/clone/go.py"]
    (folder / "envsolve.json").write_text(json.dumps(stored))
    done("resolve", root)
    assert leaks(folder) == []
    assert output.read_plan(folder).request.added == (ADDED[0],)


def test_a_folder_outside_the_repo_does_not_spell_out_the_home(make_repo, tmp_path):
    root = make_repo(REPO | {"README.md": "## Setup\n`export PYTHONPATH=$PWD`"}, "CANARY/repo")
    done("resolve", root, *FLAGS, "--out", tmp_path / "plan")
    assert leaks(tmp_path / "plan") == []
    assert output.read_plan(tmp_path / "plan").repo == str(root)
    done("resolve", tmp_path / "plan", "--check")


def test_tools_in_the_home_or_the_repo_are_found_again(make_repo, home):
    root = make_repo({"a.py": ""}, "CANARY/repo")
    plan = solve(project(root=root), machine(86), torch="2.1")
    tools = {
        "system_cuda": f"{home}/my cuda",
        "system_cc": f"{root}/bin/gcc",
        "system_cxx": f"{root}/bin/g++",
        "system_python": f"{home}/conda/bin/python",
    }
    folder = emit(replace(plan, recipe=replace(plan.recipe, manager="venv", **tools)))
    assert leaks(folder) == []
    assert {key: getattr(output.read_plan(folder).recipe, key) for key in tools} == tools
    program(folder / "env/bin/python", "")
    script = 'source .envsolve/env.sh && echo "$CUDA_HOME" && echo "$CC"'
    shown = subprocess.run(["bash", "-c", script], cwd=root, capture_output=True, text=True)
    assert list(map(os.path.normpath, shown.stdout.splitlines())) == list(tools.values())[:2]


def test_an_added_url_is_installed_whatever_the_sources(make_repo):
    root = make_repo(REPO | {"train.py": "import os", ".envsolve/added.txt": ADDED[0]})
    done("resolve", root, "--gpu", "RTX 3090", "--sources", "pypi,conda-forge")
    plan = output.read_plan(root)
    assert (plan.left_out, "e" in [package.name for package in plan.packages]) == ((), True)
    assert leaks(root) == []


def test_a_damaged_private_file_is_named(make_repo):
    root = make_repo(REPO)
    done("resolve", root, *FLAGS)
    (root / ".envsolve/private.json").write_text("")
    assert "private.json is damaged" in cli("resolve", root).stderr
    steps = subprocess.run(["bash", root / ".envsolve/setup.sh"], capture_output=True)
    assert steps.stderr.startswith(b"error: ") and b"private.json is damaged" in steps.stderr


SECRET = st.text("aZ09%._~!$&*+=-", max_size=8).map("CANARY{}a".format)


@given(
    st.sampled_from(["https://", "git+https://", "git+ssh://"]),
    st.one_of(st.just(""), SECRET.map("{}@".format), SECRET.map("me@lab.org:{}@".format)),
    st.one_of(st.just(""), SECRET.map("/t/{}".format)),
    st.sampled_from(["", "@v1", "@fix/it"]),
    st.one_of(st.just(""), SECRET.map("?k={}".format)),
    st.sampled_from(["", "#subdirectory=a"]),
)
def test_hiding_a_url_loses_nothing(scheme, login, token, ref, query, fragment):
    line = f"a @ {scheme}{login}h.org:80{token}/a.git{ref}{query}{fragment} ; os_name == 'posix'"
    secrets, repo = {}, private.Path("/repo")
    hidden = private.hide(line, repo, secrets)
    assert "CANARY" not in hidden and private.hide(hidden, repo, {}) == hidden
    assert private.reveal(hidden, repo, secrets) == line
    assert private.same_anywhere(hidden) == private.same_anywhere(line)
