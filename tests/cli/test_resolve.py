import importlib.metadata
import json
import os
import pickle
import subprocess
import tarfile

import pytest

import envsolve
from envsolve.planning.inputs import gather, plan_for
from tests.support import OLD_KERNEL, REPO, cli, resolved


def test_json_is_the_plan_file_and_keeps_the_contract(make_repo):
    repo = make_repo(REPO)
    plan = resolved(repo, "--sources", "pypi,conda-forge", "--as-of", "2024-03-01")
    assert plan == json.loads((repo / ".envsolve/envsolve.json").read_text())
    expected = {
        "format": 1,
        "platform": "linux-64",
        "gpus": [{"name": "NVIDIA GeForce RTX 3090", "sm": 86}],
        "torch": {"version": "2.1.2", "cuda": "12.1", "source": "pypi"},
        "toolkit": {"version": "12.1", "source": "conda-forge"},
        "compiler": {"name": "gcc", "version": "11"},
        "arch_list": ["8.6"],
        "min_driver": "525.60.13",
        "patches": [],
        "deviations": [],
        "warnings": [],
    }
    assert {key: plan[key] for key in expected} == expected


def test_the_table_shows_choices_deviations_patches_and_the_next_command(make_repo, monkeypatch):
    monkeypatch.chdir(make_repo(REPO | {"requirements.txt": "torch==1.4.0", "op.cu": OLD_KERNEL}))
    text = cli("resolve", "--gpu", "h100", "--why-not", "torch==1.13").stdout
    assert "torch ==1.4.0 -> 2.1.2" in text
    assert "op.cu (removed-torch-api)" in text
    assert "Why not torch==1.13:" in text
    assert text.endswith("Next: bash .envsolve/setup.sh\n")


@pytest.mark.parametrize(
    ("files", "python"),
    [
        ({"environment.yml": "dependencies: [python=3.8.13, pytorch=1.7.1]"}, "3.8"),
        ({"requirements.txt": "torch==1.7.1+cu110", ".python-version": "3.8.13"}, "3.8"),
    ],
)
def test_a_patch_release_or_a_local_label_is_no_deviation(make_repo, files, python):
    plan = resolved(make_repo(files), gpu="A100")
    assert (plan["python"], plan["torch"]["version"], plan["deviations"]) == (python, "1.7.1", [])


def test_a_jit_build_gets_its_arguments_from_the_patched_source(make_repo):
    script = (
        "from torch.utils.cpp_extension import load_inline\n"
        'SOURCE = """#include <THC/THC.h>\n__global__ void k() {}"""\n'
        'load_inline("op", "", cuda_sources=SOURCE, extra_cuda_cflags=["-std=c++14"])\n'
    )
    (call,) = resolved(make_repo({"op.py": script}), "--torch", "2.8")["recipe"]["jit"]
    arguments = json.loads(call["arguments"])
    assert "THC/THC.h" not in str(arguments["cuda_sources"])
    assert arguments["extra_cuda_cflags"] == ["-std=c++17"]


def test_no_solution_exits_1_and_writes_nothing(make_repo):
    repo = make_repo(REPO)
    result = cli("resolve", repo, "--gpu", "5090", "--strict", "--json")
    assert result.exit_code == 1
    assert json.loads(result.stdout).keys() == {"conflict", "ways_out"}
    assert not (repo / ".envsolve").exists()


@pytest.mark.parametrize(
    "flags",
    [
        "--torch banana",
        "--python 3.x.y",
        "--cuda ~",
        "--driver 12.2",
        "--sources pypi,ftp",
        "--platform osx-arm64",
        "--prefer newest",
        "--as-of yesterday",
        "--why-not numpy==1",
        "--gpu Radeon",
    ],
)
def test_a_bad_flag_is_named_with_a_next_step(make_repo, flags):
    result = cli("resolve", make_repo(REPO), "--gpu", "3090", "--json", *flags.split())
    report = json.loads(result.stdout)
    assert result.exit_code == 2
    assert flags.split()[1] in report["error"]
    assert report["hint"]


@pytest.mark.parametrize("flags", ["--torch 2.1.2+cu118", "--torch V2.1.x --cuda cu118"])
def test_versions_as_people_type_them(make_repo, flags):
    torch = resolved(
        make_repo(REPO), *flags.split(), "--sources", "PyPI, pytorch,nvidia,conda-forge"
    )
    assert torch["torch"] == {"version": "2.1.2", "cuda": "11.8", "source": "pytorch"}


def test_the_users_own_files_are_not_overwritten(make_repo):
    repo = make_repo(REPO | {"conf/environment.yml": "name: mine"})
    for out in (repo, repo / "conf", repo / "setup.py"):
        assert cli("resolve", repo, "--gpu", "3090", "--out", out).exit_code == 2
    assert (repo / "conf/environment.yml").read_text() == "name: mine"


def test_an_sdist_is_unpacked_beside_the_plan(make_repo, tmp_path):
    with tarfile.open(tmp_path / "op-1.0.tar.gz", "w:gz") as archive:
        archive.add(make_repo(REPO), "op-1.0")
    plan = resolved(tmp_path / "op-1.0.tar.gz", "--out", tmp_path / "out")
    assert (tmp_path / "out" / plan["repo"] / "op.cu").exists()


def test_check_fails_once_the_files_are_stale(make_repo):
    repo = make_repo(REPO)
    check = ("resolve", repo, "--gpu", "RTX 3090", "--check", "--json")
    assert cli(*check).exit_code == 1
    resolved(repo)
    assert cli(*check).exit_code == 0
    (repo / "requirements.txt").write_text("torch==2.1.2\neinops\n")
    assert "requirements.txt" in json.loads(cli(*check).stdout)["stale"]
    assert "einops" not in (repo / ".envsolve/requirements.txt").read_text()


def test_the_api_reads_back_what_it_wrote(make_repo):
    project = envsolve.scan(make_repo(REPO | {"op.cu": OLD_KERNEL}))
    plan = envsolve.resolve(project, gpu=["A100", "3090"], strict=True, driver="535.104")
    assert envsolve.read_plan(envsolve.emit(plan)) == plan


def test_plans_and_errors_can_be_hashed_and_pickled(make_repo):
    repo = make_repo(REPO)
    plan = envsolve.resolve(repo, gpu="3090", torch=2.1)
    assert plan.torch.version == "2.1.2"
    assert len({plan, pickle.loads(pickle.dumps(plan))}) == 1
    with pytest.raises(envsolve.NoSolution) as refused:
        envsolve.resolve(repo, gpu="5090", strict=True)
    assert pickle.loads(pickle.dumps(refused.value)).ways_out == refused.value.ways_out != ()
    assert envsolve.__version__ == importlib.metadata.version("envsolve")


def test_a_comment_does_not_make_the_locks_stale(make_repo):
    lines = "--extra-index-url https://example.org/simple\ntorch==2.1.2\n"
    texts = (lines, "# why\n" + lines, lines + "einops")
    first, commented, other = (resolved(make_repo({"requirements.txt": t})) for t in texts)
    assert first["digest"] == commented["digest"] != other["digest"]


def test_a_further_limit_keeps_the_rest_of_a_request(make_repo):
    plan = envsolve.resolve(make_repo(REPO), gpu="3090", torch="2.1.2+cu118", glibc="2.17")
    again = plan_for(gather(plan.repo, plan.request.narrowed({"torch": "<2.6"})))
    assert (again.torch, again.request.glibc) == (plan.torch, "2.17")


@pytest.mark.parametrize("text", ["", "[]", '{"format": 2}', '{"format": 1}'])
def test_a_plan_that_cannot_be_read_is_a_clear_error(make_repo, text):
    result = cli("verify", make_repo({"envsolve.json": text}))
    assert (result.exit_code, "envsolve.json" in result.stderr) == (2, True)


def test_a_folder_with_nothing_in_it_is_pointed_out(make_repo):
    assert "repo's folder" in resolved(make_repo({}))["warnings"][0]


@pytest.mark.parametrize(
    ("files", "python"),
    [
        ({"train.py": "import imp\n"}, "3.11"),
        ({"train.py": "import imghdr\n", "README.md": "Needs Python >= 3.8.\n"}, "3.12"),
        ({"train.py": "import imp\n", ".python-version": "3.12\n"}, "3.12"),
        ({"train.py": "try:\n    import imp\nexcept ImportError:\n    pass\n"}, "3.13"),
        ({"train.py": "import parser\n", "parser.py": ""}, "3.13"),
    ],
)
def test_a_module_that_python_dropped_holds_python_back(make_repo, files, python):
    repo = make_repo(REPO | {"requirements.txt": "torch\n"} | files)
    plan = resolved(repo, "--torch", "2.14")
    assert (plan["python"], plan["deviations"]) == (python, [])
    assert ["no history" in warning for warning in plan["warnings"]] == [True]


@pytest.mark.parametrize("source", [".", "requirements.txt"])
def test_committing_the_files_later_does_not_make_them_stale(make_repo, source):
    repo = make_repo(REPO)

    def commit(day):
        script = "git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a"
        env = os.environ | {"GIT_COMMITTER_DATE": f"{day}T12:00:00Z"}
        subprocess.run(["bash", "-ec", script], cwd=repo, env=env, check=True)

    commit("2024-01-31")
    resolved(repo / source, "--sources", "pypi,conda-forge")
    commit("2025-06-30")
    assert cli("resolve", repo, "--check").exit_code == 0
    flags = ("--check", "--gpu", "RTX 3090", "--sources", "pypi,conda-forge")
    assert cli("resolve", repo / source, *flags).exit_code == 0
    assert cli("resolve", repo / source, *flags, "--gpu", "A100").exit_code == 1
    (repo / "requirements.txt").write_text("torch==2.4.1\n")
    assert cli("resolve", repo, "--check").exit_code == 1
