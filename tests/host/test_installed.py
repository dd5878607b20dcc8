import os
import sys

from envsolve.host import installed
from envsolve.target import InstalledTorch
from tests.support import program


def test_a_toolkit_is_found_behind_a_wrapper_and_a_bare_folder_is_not(
    make_repo, tmp_path, monkeypatch
):
    home = make_repo({"include/cuda_runtime.h": ""}, "cuda 12")
    program(home / "bin/nvcc", f"echo '#$ _HERE_={home}/bin'; echo 'release 12.4, V12.4.99'")
    program(tmp_path / "local/bin/nvcc", f'exec "{home}/bin/nvcc" "$@"')
    monkeypatch.setenv("PATH", str(tmp_path / "local/bin"))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    first = installed.toolkits()[0]
    assert (first.version, first.home, first.library_headers) == ("12.4", str(home), False)


def test_compilers_need_both_drivers_and_must_be_gcc(tmp_path, monkeypatch):
    for name in ("g++-11", "gcc-11", "g++-9"):
        program(tmp_path / name, "echo 11.4.0")
    for name in ("g++", "gcc"):
        program(tmp_path / name, '[ "$1" = --version ] && echo clang || echo 15.0.0')
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    assert [(c.version, c.cc) for c in installed.compilers()] == [
        ("11.4.0", str(tmp_path / "gcc-11"))
    ]


def test_torch_is_read_without_running_it_or_the_working_folder(make_repo, monkeypatch):
    site = make_repo(
        {
            "torch/__init__.py": "raise SystemExit",
            "torch/version.py": "__version__ = '2.1.2+cu121'\ncuda: Optional[str] = '12.1'\n",
            "torch/include/ATen/cuda/CUDAConfig.h": '"-gencode;arch=compute_86,code=sm_86"',
        },
        "site",
    )
    monkeypatch.chdir(make_repo({"json.py": "open('ran', 'w')"}))
    monkeypatch.setenv("PYTHONPATH", str(site))
    python = installed.python_at(sys.executable)
    assert python.torch == InstalledTorch(version="2.1.2", cuda="12.1", sms=(86,))
    assert os.listdir() == ["json.py"]
