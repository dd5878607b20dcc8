"""Reading a machine that is made of stand-in programs."""

import json
import os
import venv

import pytest
import typer
from typer.testing import CliRunner

from envsolve.cli.diagnose import doctor
from envsolve.host import installed, nvml
from envsolve.kb import Knowledge
from envsolve.model.errors import InputError
from envsolve.repair.doctor.machine import read_machine

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-ins are shell scripts")


def program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def cuda(home, version):
    program(home / "bin/nvcc", f"echo 'Cuda compilation tools, release {version}, V{version}.1'")
    (home / "include").mkdir()
    for header in ("cuda_runtime.h", "cublas_v2.h", "cusparse.h", "cusolverDn.h"):
        (home / "include" / header).touch()
    return str(home)


def no_gpu():
    raise InputError("no GPU")


@pytest.fixture
def root(tmp_path, monkeypatch, make_repo):
    site = make_repo(
        {
            "torch/version.py": "__version__ = '2.1.2+cu121'\ncuda = '12.1'\n",
            "numpy-1.26.4.dist-info/METADATA": "Name: numpy\nVersion: 1.26.4\n",
        },
        name="site",
    )
    venv.create(tmp_path / "bare", symlinks=True)
    program(tmp_path / "bin/python", f"PYTHONPATH='{site}' exec {tmp_path}/bare/bin/python \"$@\"")
    for name, version in {
        "gcc": "11.4.0",
        "c++": "11.4.0",
        "cc": "11.4.0",
        "gcc-13": "13.2.0",
    }.items():
        program(tmp_path / "bin" / name, f"echo {version}")
    cuda(tmp_path / "cuda", "12.1")
    for name in os.environ.keys() - {"XDG_DATA_HOME"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{tmp_path}/cuda/bin")
    monkeypatch.setattr(nvml, "visible_gpus", no_gpu)
    monkeypatch.setattr(installed, "toolkits", tuple)
    return tmp_path


def test_the_python_on_path_is_read_not_ours(root):
    machine = read_machine(Knowledge())
    assert (machine.python.torch.version, machine.python.torch.cuda) == ("2.1.2", "12.1")
    assert machine.packages["numpy"] == "1.26.4"
    assert not machine.ninja


def test_nvcc_is_found_in_the_order_that_torch_looks(root, monkeypatch):
    seen = [read_machine(Knowledge())]
    for name, version in (("CUDA_PATH", "11.8"), ("CUDA_HOME", "13.0")):
        monkeypatch.setenv(name, cuda(root / name, version))
        seen.append(read_machine(Knowledge()))
    assert [(m.cuda_home_from, m.toolkit.version) for m in seen] == [
        ("PATH", "12.1"),
        ("CUDA_PATH", "11.8"),
        ("CUDA_HOME", "13.0"),
    ]


def test_a_cuda_home_with_no_nvcc_hides_the_one_on_path(root, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(root / "gone"))
    assert read_machine(Knowledge()).toolkit is None


def test_cc_is_what_nvcc_gets(root, monkeypatch):
    monkeypatch.setenv("CC", "ccache gcc-13 -m64")
    machine = read_machine(Knowledge())
    assert (machine.compiler.version, machine.nvcc_compiler.version) == ("11.4.0", "13.2.0")


@pytest.mark.parametrize(
    ("variables", "version"),
    [
        ({"CC": "gcc", "NVCC_APPEND_FLAGS": "--compiler-bindir=gcc-13"}, "13.2.0"),
        ({"CC": "gcc-13", "NVCC_PREPEND_FLAGS": "-ccbin gcc"}, "13.2.0"),
        ({"NVCC_PREPEND_FLAGS": "-ccbin=gcc -ccbin=gcc-13"}, "13.2.0"),
        ({"NVCC_CCBIN": "{root}/old"}, "9.5.0"),
    ],
)
def test_nvcc_obeys_its_last_ccbin_which_may_be_a_folder(root, monkeypatch, variables, version):
    program(root / "old/gcc", "echo 9.5.0")
    monkeypatch.setenv("CUDA_HOME", cuda(root / "cuda-12.8", "12.8"))
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(root=root))
    assert read_machine(Knowledge()).nvcc_compiler.version == version


def test_older_tools_ignore_the_variables_that_name_a_compiler(root, monkeypatch):
    monkeypatch.setenv("NVCC_CCBIN", "gcc-13")
    monkeypatch.setenv("CUDA_HOME", cuda(root / "cuda-12.4", "12.4"))
    assert read_machine(Knowledge()).nvcc_compiler is None
    monkeypatch.setenv("CC", "gcc-13")
    assert read_machine(Knowledge()).nvcc_compiler.version == "13.2.0"
    (root / "site/torch/version.py").write_text("__version__ = '1.6.0'\ncuda = '10.2'\n")
    assert read_machine(Knowledge()).nvcc_compiler is None


def test_the_exit_code_says_whether_something_is_wrong(root, monkeypatch):
    app = typer.Typer()
    app.command()(doctor)
    sound = CliRunner().invoke(app, [])
    assert sound.exit_code == 0
    assert "no GPU was found" in sound.stdout
    monkeypatch.setenv("CUDA_HOME", cuda(root / "new", "13.0"))
    broken = CliRunner().invoke(app, ["--json", "--gpu", "RTX 3090"])
    assert broken.exit_code == 1
    assert [f["cause"] for f in json.loads(broken.stdout)["findings"]] == ["cuda-torch-mismatch"]
    assert CliRunner().invoke(app, ["--gpu", "toaster"]).exit_code == 2
