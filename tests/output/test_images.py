"""What an image is given of the repo. Its copy is made by the script in apptainer.def."""

import codecs
import re
import subprocess

import pytest

from envsolve import emit
from envsolve.output import stale
from tests.output.test_other_tools import planned, sections

FILES = [".env", "a.py", "a.pyc", "data/big", "data/keep/a", "lib/.env", "lib/b.pyc", "x[1]/a"]
LOCAL = ["env/a", "env.previous/a", "env.leaving-7/a", "logs/a", "kept/a", "private.json", ".lock"]


def copied(repo, out, image):
    script = sections((out / "apptainer.def").read_text().replace("{{ PLAN }}", str(out)))["setup"]
    env = {"APPTAINER_ROOTFS": str(image), "PATH": "/usr/bin:/bin"}
    subprocess.run(["sh", "-ec", script], cwd=repo, env=env, check=True)
    files = (path for path in (image / "repo").rglob("*") if path.is_file())
    return {path.relative_to(image / "repo").as_posix() for path in files}


@pytest.mark.parametrize(
    ("rules", "left_out"),
    [
        (".env\n/data/\n", [".env", "data/big", "data/keep/a"]),
        ("# a.py\n*.pyc\n", ["a.pyc"]),
        ("**/*.pyc\n**/.env", [".env", "a.pyc", "lib/.env", "lib/b.pyc"]),
        ("**.pyc", ["a.pyc", "lib/b.pyc"]),
        ("data\n! data/keep\n", ["data/big"]),
        ("!data/keep\ndata/**\n", ["data/big", "data/keep/a"]),
        ("*/?.py[c-d]\n  ./x\\[1]  \n", ["lib/b.pyc", "x[1]/a"]),
        ("*\n!a.py\n", [name for name in FILES if name != "a.py"]),
    ],
)
def test_the_repos_rules_hold(make_repo, tmp_path, rules, left_out):
    saved = codecs.BOM_UTF8 + rules.replace("\n", "\r\n").encode()
    originals = {".envsolve-originals/a.py": "", ".envsolve-originals/.builds/a": ""}
    repo = make_repo(dict.fromkeys(FILES, "") | originals | {".dockerignore": saved})
    out = emit(planned(repo))
    found = copied(repo, out, tmp_path / "image")
    assert [name for name in FILES if name not in found] == left_out
    assert {".envsolve/setup.sh", ".envsolve/env.sh", ".envsolve/runner.pyz"} <= found
    assert found & originals.keys() == {".envsolve-originals/a.py"}
    own = [line.strip() for line in rules.splitlines() if not line.startswith("#")]
    assert (out / "Dockerfile.dockerignore").read_text().splitlines()[1 : len(own) + 1] == own


@pytest.mark.parametrize("folder", [".envsolve", ".envsolve/envs/b", "plans", "../plan"])
def test_no_local_file_of_any_plan_is_copied(make_repo, tmp_path, folder):
    repo = make_repo({"a.py": "", ".dockerignore": "!**"})
    out = emit(planned(repo), repo / folder)
    for place in (folder, ".envsolve", ".envsolve/envs/c"):
        make_repo({f"{place}/{name}": "CANARY" for name in LOCAL})
    found = copied(repo, out, tmp_path / "image")
    assert [
        name for name in found if b"CANARY" in (tmp_path / "image/repo" / name).read_bytes()
    ] == []
    assert any(name.endswith("/env.sh") for name in found)
    assert (out / ".dockerignore").exists() == folder.startswith("..")


@pytest.mark.parametrize("platform", ["linux-64", "win-64"])
def test_a_changed_dockerignore_makes_the_files_stale(make_repo, platform):
    repo = make_repo({".dockerignore": "*\n"})
    plan = planned(repo, platform=platform)
    rules = (emit(plan) / "Dockerfile.dockerignore").read_text()
    assert re.search(r"(?ms)^\*$.*^\.envsolve$.*^!\.envsolve/runner\.pyz$", rules)
    (repo / ".dockerignore").write_text("data\n")
    assert "Dockerfile.dockerignore" in stale(plan)


def test_a_link_to_another_file_is_not_read(make_repo):
    repo = make_repo({".env": "KEY=CANARY"})
    (repo / ".dockerignore").symlink_to(".env")
    assert "CANARY" not in (emit(planned(repo)) / "Dockerfile.dockerignore").read_text()
