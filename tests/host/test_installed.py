import os
import sys
import venv

from envsolve.host import installed
from envsolve.model.target import InstalledTorch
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


def test_asking_a_python_runs_nothing_of_a_repo(make_repo, tmp_path, monkeypatch):
    ran = f"open({str(tmp_path / 'ran')!r}, 'w')"
    about = "__version__ = '2.1.2'\ncuda = '12.1'"
    repo = make_repo({"sitecustomize.py": ran, "json.py": ran, "torch/version.py": about})
    venv.create(tmp_path / "env", symlinks=True)
    next(tmp_path.glob("env/lib/*/site-packages")).joinpath("editable.pth").write_text(str(repo))
    monkeypatch.chdir(repo)
    monkeypatch.setenv("PYTHONPATH", str(repo))
    assert installed.python_at(tmp_path / "env/bin/python").torch.version == "2.1.2"
    assert installed.describe(tmp_path / "env/bin/python").prefix == str(tmp_path / "env")
    assert not (tmp_path / "ran").exists()
