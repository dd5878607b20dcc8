import datetime
import json
import shutil

import pytest

from envsolve import NoSolution, resolve
from envsolve.kb import Knowledge, tables
from envsolve.kb.tables import user_overlay
from envsolve.model import files
from envsolve.model.files import data_dir
from envsolve.model.versions import parse
from envsolve.packages import update

CUDA_SETUP = """from torch.utils.cpp_extension import CUDAExtension
setup(ext_modules=[CUDAExtension("a", ["a.cu"])])
"""


@pytest.fixture
def run(index, kb_command):
    return lambda *args: kb_command(*args, "--index-url", index.url)


def builds(kb, version):
    return {(b.origin, b.platform): b for b in kb.torch_builds if b.version == version}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_new_release_arrives_with_what_its_wheels_say(index, run):
    index.torch("9.0.0", pythons=(313,), date="2030-12-31")
    index.torch("9.0.0", cuda=None, pythons=(313,), tag="win_amd64")
    index.add("torch-9.0.0-cp311-cp311t-manylinux_2_28_x86_64.whl", {})  # free-threaded
    result = run("update")
    assert result.exit_code == 0
    assert "torch 9.0.0: new" in result.stdout
    assert "==> Reading 2 wheels of torch" in result.stderr
    kb = Knowledge()
    release = kb.torches["9.0.0"]
    assert release.date == datetime.date(2030, 12, 31)
    assert release.archs == ("8.0", "8.6", "9.0a", "12.0")
    assert (release.cxx_default, release.cxx_min, release.gcc_min) == (20, 17, 9)
    assert release.gcc_bounds == (("11.0", ">=5.0.0,<10.0"), ("13.0", ">=6.0.0,<16.0"))
    assert (release.torchvision, release.torchaudio) == ("9.1.0", "9.2.0")
    found = builds(kb, "9.0.0")
    linux, windows = found["pypi", "linux-64"], found["pytorch", "win-64"]
    assert (linux.cuda, linux.sms, linux.glibc) == ("13.0", (86, 120), "2.28")
    assert (linux.pythons, linux.library_headers) == (("3.12", "3.13"), True)
    assert (windows.cuda, windows.pythons, windows.library_headers) == ("13.0", ("3.13",), False)
    assert ("pypi", "win-64") not in found


def test_a_wheel_with_only_some_libraries_has_no_library_headers(index, run):
    index.torch(
        "9.0.0", requires=["nvidia-cublas-cu12", "nvidia-cusparselt-cu12", "nvidia-cusolver"]
    )
    run("update")
    assert not builds(Knowledge(), "9.0.0")["pypi", "linux-64"].library_headers


def test_the_python_gpu_cuda_and_toolkit_that_a_release_needs_come_with_it(index, run):
    index.torch("9.1.0", cuda="13.99", pythons=(399,), sms=(990,), date="2031-06-01")
    index.torch("9.2.0", cuda="99.0")
    for version in ("13.99.1", "99.0.1"):
        index.cuda(version, gcc=30, msvc=(1930, 1990))
        index.pip_toolkit(version)
    index.cuda("99.1.0")
    assert run("update").exit_code == 0
    kb = Knowledge()
    assert kb.pythons["3.99"].date == datetime.date(2031, 6, 1)
    minor, major = kb.cudas["13.99"], kb.cudas["99.0"]
    assert (minor.gcc_max, minor.msvc_min, minor.msvc_max) == (30, 1930, 1989)
    assert set(minor.sms) >= {990, *kb.cudas["13.0"].sms}
    assert kb.architectures[990].family == "unknown"
    assert major.sms == (86, 120)
    assert "99.1" not in kb.cudas
    (route,) = (route for route in kb.toolkits if route.cuda == "13.99")
    assert route.origin == "pypi"
    assert route.packages[0].endswith("==13.99.*")


def test_a_torch_whose_cuda_is_not_on_the_index_is_left_out_with_a_warning(index, run):
    index.torch("9.1.0", cuda="99.0")
    result = run("update")
    assert "torch 9.1.0" in result.stderr and "CUDA 99.0" in result.stderr
    assert {"9.0.0", "9.1.0"} & Knowledge().torches.keys() == {"9.0.0"}


def test_companions_that_stopped_pinning_are_paired_by_date(index, run):
    index.torch("9.1.0", pythons=(311, 312, 313), date="2031-03-01")
    index.companion("torchvision", "9.1.1", ">=9", "cp312-abi3", date="2031-03-02")
    index.companion("torchvision", "9.1.2", ">=9", date="2031-09-01")
    index.companion("torchaudio", "1.0.0", ">=1", date="2020-01-01")
    run("update")
    kb = Knowledge()
    assert kb.torches["9.0.0"].torchvision == "9.1.0"
    assert (kb.torches["9.1.0"].torchvision, kb.torches["9.1.0"].torchaudio) == ("9.1.1", "")
    build = builds(kb, "9.1.0")["pypi", "linux-64"]
    assert (build.torchvision_pythons, build.torchaudio_pythons) == (("3.12", "3.13"), ())


def test_check_fails_until_update_has_run_and_writes_nothing(index, run):
    index.cuda("13.0.88", gcc=20)
    result = run("check", "--json")
    assert result.exit_code == 1
    gate = {"table": "cuda", "entry": "13.0", "field": "gcc_max", "data": 15, "packages": 20}
    assert gate in json.loads(result.stdout)["differences"]
    assert not user_overlay().exists()
    assert gate in json.loads(run("update", "--json").stdout)["changes"]
    assert run("check").exit_code == 0
    assert run("update").stdout == "Already up to date.\n"


def test_the_overlay_holds_only_what_the_shipped_tables_lack(run):
    run("update")
    assert set(contents(user_overlay())) == {
        "torch.json",
        "torch_builds.json",
        "framework_builds.json",
    }
    table = json.loads((user_overlay() / "torch.json").read_text())
    assert (table["format"], [entry["version"] for entry in table["entry"]]) == (1, ["9.0.0"])


def test_a_mirror_without_dates_or_older_releases_loses_nothing(index, run):
    index.torch("9.1.0")
    run("update")
    index.html = True
    index.yanked = {name for name in index.files if name.startswith("torch-9.1.0")}
    index.torch("9.2.0")
    run("update")
    dates = {
        version: str(Knowledge().torches[version].date) for version in ("9.0.0", "9.1.0", "9.2.0")
    }
    assert dates == {"9.0.0": "2031-01-01", "9.1.0": "2031-01-01", "9.2.0": "2030-12-24"}


def test_a_failed_update_leaves_the_overlay_as_it_was(index, run):
    run("update")
    before = contents(user_overlay())
    index.torch("9.1.0")
    index.torch("9.2.0", helper="rewritten = True")
    result = run("update", "--json")
    assert result.exit_code == 1
    assert "architecture list in torch-9.2.0" in json.loads(result.stdout)["error"]
    assert contents(user_overlay()) == before


@pytest.mark.parametrize("written", range(5))
def test_the_knowledge_loads_wherever_an_update_stops(index, run, monkeypatch, written):
    index.torch("9.1.0", cuda="13.99", pythons=(399,))
    index.cuda("13.99.1")
    index.pip_toolkit("13.99.1")
    write, paths = update.write_atomic, []

    def fill_the_disk(path, data):
        if len(paths) == written:
            raise OSError("No space left on device")
        paths.append(path)
        write(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(update, "write_atomic", fill_the_disk)
        assert run("update").exit_code == 2
    assert not builds(Knowledge(), "9.1.0")
    run("update")
    assert builds(Knowledge(), "9.1.0")


@pytest.fixture
def older_data(tmp_path):
    """A copy of the shipped tables without their newest torch, and that release's version."""
    folder = shutil.copytree(data_dir("knowledge"), tmp_path / "knowledge")
    newest = max(Knowledge().torches, key=parse)
    for name in ("torch.json", "torch_builds.json"):
        table = json.loads((folder / "toolchain" / name).read_text())
        table["entry"] = [entry for entry in table["entry"] if entry["version"] != newest]
        (folder / "toolchain" / name).write_text(json.dumps(table))
    return folder, newest


def test_resolve_uses_the_release_that_update_brings_back(
    index, run, older_data, make_repo, monkeypatch
):
    folder, newest = older_data
    for module in (files, tables):
        monkeypatch.setattr(module, "data_dir", lambda name: folder.with_name(name))
    repo = make_repo({"requirements.txt": f"torch=={newest}", "setup.py": CUDA_SETUP, "a.cu": ""})
    flags = {"gpu": "RTX 5090", "platform": "linux-64", "sources": "pypi,conda-forge"}
    for demand in ({}, {"torch": newest}):
        with pytest.raises(NoSolution, match="envsolve kb update"):
            resolve(repo, **flags, **demand)

    index.files = {name: data for name, data in index.files.items() if "torch" not in name}
    index.torch(newest, cuda="13.0")
    for name in ("torchvision", "torchaudio"):
        index.companion(name, "9.0.0", f"=={newest}")
    assert f"torch {newest}: new" in run("update").stdout
    for plan in (resolve(repo, **flags), resolve(repo, prefer="latest", **flags)):
        assert (plan.torch.version, plan.torch.cuda, plan.toolkit.version) == (
            newest,
            "13.0",
            "13.0",
        )
        assert (plan.python, plan.arch_list, plan.deviations) == ("3.12", ("12.0",), ())


def test_out_brings_back_a_removed_release_and_keeps_every_other_line(index, run, older_data):
    folder, newest = older_data
    index.torch(newest)
    assert run("update", "--out", folder).exit_code == 0
    assert builds(Knowledge((folder,)), newest)["pypi", "linux-64"].sms == (86, 120)
    shipped = (data_dir("knowledge") / "toolchain/torch.json").read_text().splitlines()
    assert {line for line in shipped if f'"{newest}"' not in line} <= set(
        (folder / "toolchain/torch.json").read_text().splitlines()
    )
    assert not user_overlay().exists()


def test_out_reports_a_written_table_that_disagrees(index, run, tmp_path):
    folder = shutil.copytree(data_dir("knowledge"), tmp_path / "knowledge")
    index.cuda("13.0.88", gcc=20)
    result = run("update", "--out", folder)
    assert "cuda.toml overrules the packages: cuda 13.0: gcc_max is 15" in result.stderr
    assert not (folder / "toolchain/cuda.json").exists()


def test_out_must_be_a_knowledge_folder(index, run, tmp_path):
    result = run("update", "--out", tmp_path)
    assert (result.exit_code, index.log) == (2, [])
    assert "not a knowledge folder" in result.stderr


def test_new_releases_of_jax_and_vllm_arrive_with_the_torch_that_they_go_with(index, run):
    def add(name, tags, *needs):
        about = "".join(f"Requires-Dist: {need}\n" for need in needs)
        index.add(f"{name}-9.0.0-{tags}.whl", {"x.dist-info/METADATA": about or "Name: x"})

    compiled = "cp312-cp312-manylinux_2_28_x86_64"
    add("jax", "py3-none-any", 'jax-cuda13-plugin==9.0.0; extra == "cuda13"')
    add("jax_cuda12_plugin", compiled)
    add("jax_cuda13_plugin", compiled, 'nvidia-cudnn-cu13>=9.99; extra == "with-cuda"')
    add("vllm", compiled, "torch==9.0.0")
    assert "companions vllm: last release is" in run("update").stdout
    kb = Knowledge()
    jax, torch = (build for build in kb.framework_builds if build.version == "9.0.0")
    assert (jax.lines, jax.requires) == (("jax[cuda13]==9.0.0",), {"nvidia-cudnn-cu13": ">=9.99"})
    assert (torch.name, torch.cuda) == ("torch", "13.0")
    vllm = next(package for package in kb.companions if package.name == "vllm")
    assert (vllm.releases[-1].version, vllm.releases[-1].when.torch) == ("9.0.0", "==9.0.0")
    assert vllm.internals and vllm.releases[0].since == "0.1.4"
    assert run("update").stdout == "Already up to date.\n"
