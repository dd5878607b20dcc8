"""status, add, clean and kernel, around a stand-in for setup's steps."""

import json
import os

from tests.safety.stand_ins import install, plan_of
from tests.support import cli, resolved


def test_status_tells_what_is_there_from_any_folder(installed, monkeypatch):
    (installed / "a/b").mkdir(parents=True)
    monkeypatch.chdir(installed / "a/b")
    status = json.loads(cli("status", "--json").stdout)
    assert (status["ready"], status["patches"]) == (True, ["op.cu"])
    assert status["environment"]["bytes"] > 0
    (installed / "requirements.txt").write_text("torch==2.1.2\neinops\n")
    assert "+einops" in cli("status").stdout
    assert install().exit_code == 0
    assert "yes, at the last check" in cli("status").stdout


def test_an_added_package_outlives_resolving_and_a_failed_one_is_not_kept(installed, monkeypatch):
    assert cli("add", "--out", installed, "einops<0.7").exit_code == 0
    assert "einops<0.7" in resolved(installed, "--fresh")["recipe"]["packages"]["requirements"]
    install(installed)
    before = plan_of(installed)
    assert cli("add", "--out", installed, "no such thing").exit_code == 2
    monkeypatch.setenv("STOP", "fail in steps")
    assert cli("add", "--out", installed, "timm").exit_code == 1
    assert plan_of(installed) == before
    assert (installed / ".envsolve/added.txt").read_text().splitlines()[1:] == ["einops<0.7"]


def test_clean_says_what_it_will_free_and_removes_only_when_told(installed):
    out = installed / ".envsolve"
    (out / "logs/mine.txt").touch()
    result = cli("clean", installed)
    assert (f"remove {out}/env" in result.stderr, (out / "env").exists()) == (True, True)
    assert json.loads(cli("clean", installed, "--yes", "--json").stdout)["freed"] > 0
    assert ((out / "env").exists(), os.listdir(out / "logs")) == (False, ["mine.txt"])
    assert "AT_CHECK" in (installed / "op.cu").read_text()
    assert install(installed).exit_code == 0


def test_a_kernel_enters_the_environment_and_replaces_no_other(installed, make_repo, monkeypatch):
    jupyter = make_repo({"kernels/mine/kernel.json": "{}"}, "jupyter")
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(jupyter))
    make_repo({".envsolve/env/lib/python3.10/site-packages/ipykernel_launcher.py": ""})
    assert cli("kernel", installed, "--name", "mine").exit_code == 2
    assert cli("kernel", installed).exit_code == 0
    spec = json.loads((jupyter / "kernels/repo/kernel.json").read_text())
    assert str(installed / ".envsolve/env.sh") in spec["argv"]
    cli("clean", installed, "--yes")
    assert [path.parent.name for path in jupyter.glob("kernels/*/kernel.json")] == ["mine"]


def test_only_takes_a_part_that_the_plan_builds(installed):
    assert install(installed, "--only", "./").exit_code == 0
    result = install(installed, "--only", "nowhere")
    assert (result.exit_code, "Its parts are: ." in result.stderr) == (2, True)
