"""The compiler shim, by itself. nvcc is a stand-in that prints its arguments."""

import json
import os
import subprocess
import sys
import venv

import pytest

from envsolve.probe import gpu_code, launch
from envsolve.probe.shim import flags
from envsolve.probe.shim.settings import PROGRESS, TORCH_ABI, Settings
from envsolve.probe.shim.shell import recipe
from tests.support import program

PYTHON = "{}*{}".format(*sys.version_info)
PLAN = Settings(
    prefix="/no/env",
    repo="/no/repo",
    cc="gcc",
    cxx="g++",
    standard=17,
    archs=["8.6"],
    sms=[86],
    nvcc_sms=[50, 52, 70, 75, 80, 86, 87, 89, 90, 120],
)


def shim(root, *words, env=(), python=sys.executable, **settings):
    (root / "settings.json").write_text(json.dumps(PLAN._replace(**settings)._asdict()))
    command = [python, "-IS", launch.__file__, "shim.compiler", "settings.json", *words]
    variables = os.environ | dict(env)
    return subprocess.run(command, cwd=root, env=variables, capture_output=True, text=True)


def to(code, kind="sm", virtual=None):
    return f"-gencode=arch=compute_{virtual or code},code={kind}_{code}"


def ptx(number):
    return to(number, "compute")


def for_gpus(archs, sms=None):
    sms = sms or [gpu_code.sm_of(arch) for arch in archs.split()]
    return PLAN._replace(archs=archs.split(), sms=sms)


@pytest.mark.parametrize(
    ("plan", "given", "passed"),
    [
        (PLAN, "", to(86)),
        (PLAN, "-gencode arch=compute_35,code=sm_35 --gpu-architecture=sm_52", to(86)),
        (PLAN, f"{to(75)} {to(80)} {to(87)} {ptx(90)}", to(80)),
        (PLAN, f"{to(86)} --generate-code=arch=compute_70,code=[sm_70,compute_70]", to(86)),
        (PLAN, "-arch compute_52 -code sm_52,sm_86", to(86, virtual=52)),
        (PLAN, "-arch=compute_70", f"{ptx(70)} {to(86)}"),
        (PLAN, to(86, virtual=35), to(86)),
        (PLAN, "-arch=native -gencode=arch=compute_8.6,code=sm_8.6", to(86)),
        (PLAN, "-arch=sm_86 -march=native", None),
        (PLAN, "--version", None),
        (for_gpus("9.0"), f"{to(80)} {to('90a')}", to("90a")),
        (for_gpus("8.6 12.0"), f"{to('90a')} {to('120f')}", f"{to('120f')} {to(86)}"),
        (for_gpus("9.0+PTX", [120]), to(80), f"{ptx(90)}"),
        (for_gpus("9.0+PTX", [120]), f"{to(90)} {ptx(90)}", None),
        (for_gpus("8.6 9.0"), "-ptx -arch=sm_35", "-ptx -arch=sm_86"),
        (for_gpus("8.6 9.0"), "--cubin -arch sm_90", None),
    ],
)
def test_nvcc_gets_code_for_each_planned_gpu_and_for_no_other(monkeypatch, plan, given, passed):
    monkeypatch.setenv(PROGRESS, "file")
    words = flags.fitted("nvcc", ["my file.cu", *given.split()], plan)
    assert words == ["my file.cu", *(passed or given).split()]


def test_the_users_own_build_may_be_for_other_gpus_too(monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.6;9.0")
    assert flags.fitted("nvcc", [to(70), to(86), to(90)], PLAN) == [to(86), to(90)]
    assert flags.fitted("nvcc", [to(35), to(120)], PLAN) == [to(120), to(86)]


@pytest.mark.parametrize(
    ("arch", "is_ptx", "gpus"),
    [
        (80, False, [80, 86, 89]),
        ("8.6", True, [86, 87, 89, 90, 100, 103, 120]),
        (87, False, [87]),
        ("9.0a", True, [90]),
        ("10.0f", True, [100, 103]),
    ],
)
def test_which_gpus_run_the_code(arch, is_ptx, gpus):
    sms = (75, 80, 86, 87, 89, 90, 100, 103, 120)
    assert [sm for sm in sms if gpu_code.runs(arch, sm, ptx=is_ptx, isolated={87})] == gpus


def test_the_standard_is_raised_for_torch_and_for_nvcc():
    plan, torch = PLAN._replace(standard=20), "-I/a/torch/include"
    assert flags.fitted("g++", ["-std=c++11"], plan) == ["-std=c++11"]
    assert flags.fitted("g++", ["-std=gnu++14", torch], plan) == ["-std=gnu++20", torch]
    assert flags.fitted("nvcc", ["--std", "c++11", to(86)], plan) == ["--std", "c++17", to(86)]
    assert flags.fitted("g++", ["-std=c++20", torch], PLAN) == ["-std=c++20", torch]


def test_a_path_is_led_into_the_plans_toolkit_if_that_has_it(tmp_path):
    (tmp_path / "include").mkdir()
    plan = PLAN._replace(nvcc="/env/bin/nvcc", toolkit=str(tmp_path))
    kept = ["-I/usr/local/cuda/samples", '-DHOME="/usr/local/cuda"', "/opt/cuda/me/a.c"]
    words = flags.fitted("gcc", ["-I/usr/local/cuda-9.0/include", *kept], plan)
    assert words == [f"-I{tmp_path}/include", *kept]


@pytest.fixture
def nvcc(tmp_path):
    script = '[[ $* != *wgmma*sm_86* ]] || { echo error >&2; exit 1; }; echo "$*"; exit ${CODE:-0}'
    program(tmp_path / "nvcc", script)
    return str(tmp_path / "nvcc")


def test_each_change_is_told_and_the_exit_code_is_the_compilers(tmp_path, nvcc):
    words = ["k.cu", "-std=c++11", to(35), "-ccbin=g++-4.9"]
    done = shim(tmp_path, "nvcc", *words, nvcc=nvcc, env={"CODE": "3"})
    assert (done.returncode, done.stdout) == (3, f"k.cu -std=c++17 {to(86)} -ccbin g++\n")
    assert f"given -std=c++17 {to(86)} in place of -std=c++11 {to(35)}\n" in done.stderr
    assert "in place of g++-4.9" in done.stderr
    done = shim(tmp_path, "nvcc", "k.cu", to(86), "-ccbin", "mpicxx", nvcc=nvcc)
    assert (done.stdout, done.stderr) == (f"k.cu {to(86)} -ccbin mpicxx\n", "")


@pytest.mark.parametrize(("written", "works"), [("90a", True), (89, True), (70, False)])
def test_only_a_kernel_for_a_later_gpu_keeps_its_targets_if_it_must(tmp_path, nvcc, written, works):
    done = shim(tmp_path, "nvcc", "wgmma.cu", to(written), nvcc=nvcc, env={PROGRESS: "progress"})
    assert (done.returncode == 0, to(written) in done.stdout) == (works, works)
    assert ("warning wgmma.cu does not compile" in (tmp_path / "progress").read_text()) == works


def test_the_abi_is_torchs_only_in_the_authors_own_commands(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    site = next(tmp_path.glob("env/lib/*/site-packages"))
    (site / "torch.py").write_text("def compiled_with_cxx11_abi(): return True")
    for asked, abi in (("", 0), ("1", 1)):
        more = {"cxx": "echo", "env": {TORCH_ABI: asked}, "python": tmp_path / "env/bin/python"}
        done = shim(tmp_path, "g++", "-D_GLIBCXX_USE_CXX11_ABI=0", **more)
        assert done.stdout == f"-D_GLIBCXX_USE_CXX11_ABI={abi}\n"


BINDING = '#include "pybind11/pybind11.h"\nint main() { return WHICH; }'


def with_own_pybind11(make_repo, own):
    headers = {"include/pybind11/pybind11.h": own, "torch/pybind11/pybind11.h": "#define WHICH 2"}
    root = make_repo({"a.c": BINDING} | headers)
    return root, shim(root, "gcc", "-I", "include", "a.c", pybind11="torch")


@pytest.mark.parametrize(("own", "used"), [("#define WHICH 1", 1), ("int a = frame->f_code;", 2)])
def test_torchs_pybind11_is_used_only_where_the_repos_fails(make_repo, own, used):
    root, done = with_own_pybind11(make_repo, own)
    assert ("torch's" in done.stderr) == (used == 2)
    assert subprocess.call(root / "a.out") == used


def test_an_error_in_the_repos_source_is_shown_as_it_is(make_repo):
    _, done = with_own_pybind11(make_repo, "")
    assert done.returncode == 1 and "WHICH" in done.stderr


@pytest.mark.parametrize(
    ("written", "run"),
    [
        ("/usr/local/cuda-9.0/bin/nvcc -I/usr/local/cuda/include", "/T/bin/nvcc -I/T/include"),
        ("/env/bin/nvcc -ccbin=g++-4.9 && /usr/bin/gcc", "nvcc -ccbin=g++ && gcc"),
        ("/home/me/libs/cuda-10.2/bin/nvcc -I/apps/cuda/9.0/include", "nvcc -I/T/include"),
        ("~/conda/envs/me/bin/python3 a.py -L/home/me/cuda/lib64", "python a.py -L/T/lib64"),
        ("cc -I/home/me/project/cuda/include $(ROOT)/cuda10/a.cu /opt/bin/gcc.c", None),
        ("python3.6 a.py; python2 b.py; python3 c.py", "python a.py; python b.py; python3 c.py"),
        ("mv build/lib.linux-x86_64-3.6/a .", f"mv build/lib.linux-*{PYTHON}/a ."),
        ("cc -lpython3.6m -I/usr/include/python3.6 a/usr/local/cuda gcc-7.c", None),
    ],
)
def test_a_recipe_names_the_environments_tools(written, run):
    assert recipe(written, "/T", "/env/bin/nvcc") == (run or written)


def test_a_folder_that_is_there_is_not_taken_for_the_authors_toolkit(tmp_path):
    (tmp_path / "cuda10").mkdir()
    written = f"nvcc -I{tmp_path}/cuda10 -I{tmp_path}/cuda11"
    assert recipe(written, "/T", "/env/bin/nvcc") == f"nvcc -I{tmp_path}/cuda10 -I/T"
