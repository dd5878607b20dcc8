import json
import os
from pathlib import Path

import msgspec
import pytest

from envsolve import InputError, NoSolution, resolve
from envsolve.kb import Knowledge, views
from envsolve.model.files import data_dir
from tests.support import REPO

HEAD = 'format = 1\nsource = "our lab"\n[[entry]]\n'
GPU = HEAD + 'name = "Lab Card"\nsm = 86\n'
BREAK = HEAD + 'id = "ours"\nwhy = "It hangs."\nwhen = { cuda = "==12.4", sm = "==86" }\n'


@pytest.fixture
def site(make_repo, monkeypatch):
    def install(*overlays):
        folders = [str(make_repo(files, f"site{n}")) for n, files in enumerate(overlays)]
        monkeypatch.setenv("ENVSOLVE_KNOWLEDGE", os.pathsep.join(folders))

    return install


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_site_adds_its_own_gpus_and_breaks(site, encoding):
    shipped = len(Knowledge().gpus)
    site({"gpus.toml": GPU.replace("\n", "\r\n").encode(encoding), "breaks.toml": BREAK})
    kb = Knowledge().checked()
    assert len(kb.gpus) == shipped + 1
    assert (kb.gpus[-1].name, kb.gpus[-1].source) == ("Lab Card", "our lab")
    assert kb.breaks[-1].when.holds(cuda="12.4", sm="86")
    assert not kb.breaks[-1].when.holds(cuda="12.4")


@pytest.fixture
def plan(make_repo):
    setup = "from torch.utils.cpp_extension import CUDAExtension\nCUDAExtension('a', ['a.cu'])"
    repo = make_repo({"requirements.txt": "torch==2.5.1", "setup.py": setup, "a.cu": ""})
    return lambda gpu: resolve(repo, gpu=gpu, platform="linux-64", sources="pypi,conda-forge")


def test_resolve_serves_a_sites_gpu_and_obeys_its_rule(site, plan):
    site({"gpus.toml": GPU})
    assert (plan("Lab Card").arch_list, plan("Lab Card").toolkit.version) == (("8.6",), "12.4")
    site({"gpus.toml": GPU, "breaks.toml": BREAK})
    assert plan("Lab Card").toolkit.version != "12.4"
    assert plan("sm_89").toolkit.version == "12.4"


@pytest.mark.parametrize(
    ("gpu", "step"), [("sm_190", "kb update"), ("12.9", "kb update"), ("RTX 9090", "--gpu sm_")]
)
def test_a_gpu_newer_than_the_data_gets_a_next_step_and_no_plan(plan, gpu, step):
    with pytest.raises(InputError) as refusal:
        plan(gpu)
    assert step in refusal.value.hint


def test_a_sites_architecture_that_no_toolkit_knows_gets_no_plan(site, plan):
    architecture = HEAD + 'sm = 190\nfamily = "Next"\n'
    site({"gpus.toml": GPU.replace("86", "190"), "architectures.toml": architecture})
    with pytest.raises(NoSolution, match="no kernels that run on Lab Card"):
        plan("Lab Card")


def test_the_later_overlay_wins(site):
    site({"gpus.toml": GPU}, {"gpus.toml": GPU.replace("86", "89")})
    assert [gpu.sm for gpu in Knowledge().gpus if gpu.name == "Lab Card"] == [89]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("gpus.toml", "format = ", "gpus.toml is not valid"),
        ("gpus.json", "[]", "gpus.json is not valid"),
        ("gpus.json", "[" * 100_000, "gpus.json is not valid"),
        ("gpus.toml", GPU.replace("format = 1", "format = 2"), "has format 2"),
        ("gpus.toml", GPU.replace("sm =", "smm ="), "entry 1: .*unknown field `smm`"),
        ("gpus.toml", GPU.replace("86", '"8.6"'), "Expected `int`"),
        ("gpus.toml", GPU.replace('source = "our lab"', ""), "source"),
        ("gpus.toml", GPU + GPU.replace(HEAD, "[[entry]]\n"), "two entries for Lab Card"),
        ("gpus.toml", GPU.replace("86", "999"), "999, which its `architectures` table lacks"),
        ("breaks.toml", BREAK.replace("==12.4", "12.4"), "Invalid specifier"),
    ],
    ids=range(10),
)
def test_an_invalid_overlay_is_refused_with_its_cause(site, name, content, message):
    site({name: content})
    with pytest.raises(InputError, match=message) as caught:
        Knowledge().checked()
    assert caught.value.hint


def test_an_absent_overlay_is_bad_input(kb_command, monkeypatch, tmp_path):
    monkeypatch.setenv("ENVSOLVE_KNOWLEDGE", str(tmp_path / "absent"))
    result = kb_command("show", "--json")
    assert result.exit_code == 2
    assert "not a folder" in json.loads(result.stdout)["error"]


def test_show_prints_the_overlay_with_the_rest(site, kb_command):
    site({"breaks.toml": BREAK})
    last = kb_command("show", "Breaks").stdout.splitlines()[-1]
    assert last.split() == ["ours", "cuda==12.4", "sm==86", "It", "hangs.", "none"]
    assert (
        json.loads(kb_command("show", "breaks", "--json").stdout)["breaks"][-1]["source"]
        == "our lab"
    )


def test_show_prints_every_table_and_names_them_for_a_wrong_one(kb_command):
    assert ["2.1.2", "2023-12-14", "3.8-3.11", "17", "0.16.2", "2.1.2", "12.1", "11.8", "12.1"] in [
        line.split()[:9] for line in kb_command("show").stdout.splitlines()
    ]
    wrong = kb_command("show", "cudas")
    assert wrong.exit_code == 2
    for name, entries in json.loads(kb_command("show", "--json").stdout).items():
        assert name in wrong.stderr
        assert len(kb_command("show", name).stdout.splitlines()) == len(entries) + 1


def test_a_flat_overlay_that_the_first_release_wrote_is_used_whole(monkeypatch, make_repo):
    folder = Path(__file__).with_name("fixtures") / "flat-overlay"
    monkeypatch.setenv("ENVSOLVE_KNOWLEDGE", str(folder))
    loaded = views.tables(Knowledge().checked())
    for path in folder.iterdir():
        written = json.loads(path.read_text())["entry"]
        held = json.loads(msgspec.json.encode(loaded[path.stem]))
        assert all(any(row.items() <= entry.items() for entry in held) for row in written), path
    plan = resolve(make_repo(REPO), gpu="sm_86", platform="linux-64", torch="9.1")
    assert (plan.python, plan.toolkit.version) == ("3.99", "13.99")


def test_an_overlay_may_name_a_restoring_function_as_an_earlier_release_did(site):
    row = 'package = "python"\nversion = "3.12"\ndate = 2023-10-02\nmodule = "ours"\n'
    row += 'kind = "module"\nadvice = "use importlib"\nnames = { load = ".stdlib.load_source" }\n'
    site({"removals.toml": HEAD + row})
    assert Knowledge().checked().removals[-1].names == {"load": ".importing.load_source"}


def test_show_knows_every_file_of_the_knowledge(kb_command):
    files = {path.stem for path in data_dir("knowledge").glob("*/*.*")}
    assert json.loads(kb_command("show", "--json").stdout).keys() == files


def test_once_checked_no_table_for_solving_needs_the_disk(monkeypatch):
    kb = Knowledge().checked()
    monkeypatch.setattr(Path, "read_bytes", None)
    assert kb.framework_builds and kb.pages and kb.linux_only
