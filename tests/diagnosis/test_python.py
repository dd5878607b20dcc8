"""Tracebacks, and failures of pip, uv and conda. The wordings are those of real runs."""

import io

import pytest

from envsolve.model.plan import Gpu
from envsolve.repair.diagnosis import diagnose

SITE = "/env/lib/python3.10/site-packages"
SYMBOL = "undefined symbol: _ZN5torch3jit17parseSchemaOrNameERKSs"
NO_HEADER = "a.cpp:7:10: fatal error: google/dense_hash_map: No such file or directory\n"


def traceback(error, *files):
    frames = "".join(f'  File "{file}", line 1, in <module>\n' for file in ("train.py", *files))
    return f"Traceback (most recent call last):\n{frames}{error}\n"


def first(log, gpus=()):
    return diagnose(io.BytesIO(log.encode()), None, gpus).findings[0]


def live(log, gpus=()):
    return "\n".join(line for line in first(log, gpus).fix.splitlines() if line[0] != "#")


def absent(requirement, versions="1.11.0, 2.1.2"):
    return (
        f"ERROR: Could not find a version that satisfies the requirement {requirement} "
        f"(from versions: {versions})\nERROR: No matching distribution found for {requirement}\n"
    )


CASES = [
    (traceback("ModuleNotFoundError: No module named 'yaml'"), "missing-module", "install pyyaml"),
    (
        traceback("ModuleNotFoundError: No module named 'detectron2'"),
        "missing-module",
        "--no-build-isolation git+https://github.com/facebookresearch/detectron2",
    ),
    (
        traceback("ModuleNotFoundError: No module named 'lib.config'"),
        "missing-module",
        "PYTHONPATH",
    ),
    (
        traceback("ModuleNotFoundError: No module named 'pointnet2_cuda'"),
        "extension-not-built",
        "--no-build-isolation",
    ),
    (
        traceback("ModuleNotFoundError: No module named 'numpy'", "setuptools/build_meta.py"),
        "build-isolation",
        "install numpy setuptools wheel",
    ),
    (
        traceback("AttributeError: module 'numpy' has no attribute 'float'."),
        "removed-python-api",
        "'numpy<1.24'",
    ),
    (
        traceback("ImportError: cannot import name 'Iterable' from 'collections' (/c.py)"),
        "removed-python-api",
        "python=3.9",
    ),
    (
        traceback(
            "ModuleNotFoundError: No module named 'torchvision.transforms.functional_tensor'"
        ),
        "removed-torch-api",
        "torch==2.1.2 torchvision==0.16.2",
    ),
    (
        traceback("ImportError: cannot import name 'cached_download' from 'huggingface_hub' (/h)"),
        "package-mismatch",
        "'huggingface-hub<0.26'",
    ),
    (
        traceback("AttributeError: module 'kornia' has no attribute 'rare'"),
        "package-mismatch",
        "envsolve install .",
    ),
    (traceback("ImportError: Numba needs NumPy 1.24 or less"), "package-mismatch", "numpy==1.24.*"),
    (
        "AssertionError: MMCV==1.7.0 is used but incompatible. Please install mmcv>=1.3, <=1.5.0.",
        "package-mismatch",
        "'mmcv>=1.3, <=1.5.0'",
    ),
    (
        "ImportError: tokenizers>=0.11.1,<0.14 is required for a normal functioning of this module",
        "package-mismatch",
        "'tokenizers>=0.11.1,<0.14'",
    ),
    (
        traceback("ImportError: libGL.so.1: cannot open shared object file: No such file"),
        "system-library-missing",
        "conda-forge libgl",
    ),
    (
        "ImportError: cannot import name 'Settings' from 'raster' (unknown location)",
        "module-shadowed",
        "raster.__path__",
    ),
    (absent("cv2", "none"), "no-such-package", "install opencv-python"),
    (absent("torch==2.1.2+cu118"), "no-such-package", "download.pytorch.org/whl/cu118"),
    (absent("pytorch3d", "none"), "no-such-package", "git+https://github.com/facebookresearch"),
    (absent("torch==1.7.1"), "no-such-package", "python=3.8"),
    (absent("open3d==0.13.0"), "no-wheel", "python=3.8"),
    (
        "  ╰─▶ Because pil was not found in the package registry and you require pil, we can",
        "no-such-package",
        "install pillow",
    ),
    (
        "Collecting tokenizers<0.14,>=0.11.1 (from transformers==4.27.4)\n"
        "  creating build/lib.linux-x86_64-cpython-312/tokenizers\n"
        "  error: can't find Rust compiler\n  ERROR: Failed building wheel for tokenizers\n",
        "no-wheel",
        "python=3.11",
    ),
    (
        "Collecting gym==0.21.0\n  python setup.py egg_info did not run successfully.\n"
        "  error in gym setup command: 'extras_require' must be a dictionary whose values\n",
        "build-tools-too-new",
        "'cython<3' 'pip<24.1'\npython -m pip install --no-build-isolation gym==0.21.0",
    ),
    (
        "ERROR: Package 'op' requires a different Python: 3.8.10 not in '>=3.10'",
        "python-mismatch",
        "conda create -n py31",
    ),
    (
        "OSError: [Errno 2] No such file or directory: '/tmp/build/0/six_1644875935023/work'",
        "frozen-paths",
        "s/ @ file:",
    ),
    (
        "ResolvePackageNotFound:\n  - python=3.8.5=h7579374_1\n",
        "conda-package-missing",
        "envsolve install .",
    ),
]


@pytest.mark.parametrize(("log", "cause", "command"), CASES, ids=[case[1] for case in CASES])
def test_the_cause_and_its_command(log, cause, command):
    assert first(log).cause == cause
    assert command in live(log)


def test_an_older_torch_is_not_offered_to_a_gpu_that_it_cannot_serve():
    log = traceback("ModuleNotFoundError: No module named 'torch._six'")
    assert "torch==1.13" in live(log)
    assert "pip install torch" not in first(log, (Gpu("RTX 5090", 120),)).fix


def test_an_unknown_module_is_never_installed_by_its_name():
    assert "pip install" not in first(traceback("ModuleNotFoundError: No module named 'rare'")).fix


@pytest.mark.parametrize(
    ("library", "said"),
    [
        (f"{SITE}/torch_sparse/_version_cpu.so", "--no-binary torch-sparse torch-sparse"),
        (f"{SITE}/pytorch3d/_C.so", "git+https://github.com/facebookresearch/pytorch3d"),
        (f"{SITE}/torchvision/image.so", 'install torchvision "torch=='),
        (
            f"{SITE}/flash_attn_2_cuda.so",
            "FORCE_BUILD=TRUE\npython -m pip install --force-reinstall",
        ),
        (f"{SITE}/rare/_C.so", "Install rare again"),
        ("/repo/ops/_C.so", "delete build/"),
    ],
)
def test_the_rebuild_suits_the_package(library, said):
    fix = first(traceback(f"OSError: {library}: {SYMBOL}", f"{SITE}/torch/_ops.py")).fix
    assert said in fix
    assert ("build/" in fix) == library.startswith("/repo")


def test_a_maker_s_wheel_comes_before_a_rebuild():
    log = f"torch.__version__ = 2.1.2+cu118\nOSError: {SITE}/torch_sparse/_v.so: {SYMBOL}"
    assert live(log).endswith("https://data.pyg.org/whl/torch-2.1.0+cu118.html torch-sparse")


def test_only_the_repo_s_own_build_is_told_to_fetch_submodules():
    failed = "Collecting op==1.0\n{}ERROR: Failed building wheel for op\n"
    assert "submodule" in live(NO_HEADER)
    assert "submodule" not in live(failed.format(NO_HEADER))
    assert first(failed.format(NO_HEADER)).conda == ("sparsehash",)


@pytest.mark.parametrize(
    "log",
    [
        "The conflict is caused by:\n  The user requested numpy==1.22.0\n"
        "  librosa 0.8.1 depends on numpy>=1.15.0\n"
        "  numba 0.54.1 depends on numpy<1.21 and >=1.17\n",
        "No solution found when resolving dependencies:\n╰─▶ Because numba==0.54.1 depends on\n"
        "    numpy>=1.17,<1.21 and you require numpy==1.22.0, they are unsatisfiable.\n",
    ],
)
def test_a_conflict_names_the_pin_to_change(log):
    assert "write numpy<1.21,>=1.17 for numpy==1.22.0" in first(log).fix


def test_what_pip_left_unmet_is_required_as_written():
    log = "a 1.0 requires b<=2.0,>=1.0, but you have b 2.3 which is incompatible."
    assert first(log).requirements == ("b<=2.0,>=1.0",)


@pytest.mark.parametrize(
    ("log", "said"),
    [
        (absent("tomllib", "none"), "a part of Python"),
        (absent("pkg-resources==0.0.0", "none"), "cannot be installed"),
        (absent("labkit", "none"), "no release of labkit at all"),
        ("ResolvePackageNotFound:\n  - einops=0.3\n", "Move einops to the file's pip section"),
        (traceback("TypeError: f() got an unexpected keyword argument 'a'"), "f takes no `a`"),
        (traceback("AttributeError: module 'torch' has no attribute 'rare'"), "a newer torch"),
    ],
)
def test_what_no_command_repairs_is_explained(log, said):
    assert said in first(log).summary + first(log).fix


def test_a_dead_network_is_not_taken_for_a_missing_package():
    log = "WARNING: Retrying (Retry(total=0, connect=None)) after 'NewConnectionError('x')'\n"
    assert first(log + absent("numpy", "none")).cause == "network"


@pytest.mark.parametrize(
    "log",
    [
        traceback(
            "ModuleNotFoundError: No module named 'poetry'",
            f"{SITE}/pip/_vendor/pyproject_hooks/_in_process/_in_process.py",
            "/env/lib/python3.10/importlib/__init__.py",
            "<frozen importlib._bootstrap>",
        ),
        "pip._vendor.pyproject_hooks._impl.BackendUnavailable: Cannot import 'poetry.masonry.api'",
    ],
    ids=["pip 23", "pip 25"],
)
def test_a_missing_build_backend_is_not_taken_for_the_repos_module(log):
    assert "[build-system] requires" in first(log).fix
    assert live(log).startswith("envsolve install")
