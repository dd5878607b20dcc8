import sys

import pytest

from envsolve.probe.wrappers import compiler_command, nvcc_words, recipe

PYTHON = "{}*{}".format(*sys.version_info)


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


def test_nvcc_gets_the_plans_architectures_alone():
    words = ["-gencode", "arch=compute_35,code=sm_35", "--gpu-architecture=sm_52", "-c", "k.cu"]
    assert nvcc_words(words, ["8.6", "9.0+PTX"], "") == [
        "-c",
        "k.cu",
        "-gencode=arch=compute_86,code=sm_86",
        "-gencode=arch=compute_90,code=sm_90",
        "-gencode=arch=compute_90,code=compute_90",
    ]
    assert nvcc_words(["-ptx"], ["8.6", "9.0"], "") == ["-ptx", "-arch=sm_86"]


def test_the_host_compilers_standard_is_raised_only_for_torch():
    settings = {"g++": "cxx", "standard": 20}
    assert compiler_command("g++", ["-std=c++11"], settings) == ["cxx", "-std=c++11"]
    assert (
        compiler_command("g++", ["-std=gnu++14", "-I/a/torch/include"], settings)[1]
        == "-std=gnu++20"
    )


def test_a_folder_that_is_there_is_not_taken_for_the_authors_toolkit(tmp_path):
    (tmp_path / "cuda10").mkdir()
    written = f"nvcc -I{tmp_path}/cuda10 -I{tmp_path}/cuda11"
    assert recipe(written, "/T", "/env/bin/nvcc") == f"nvcc -I{tmp_path}/cuda10 -I/T"
