"""One line for each way in which a tool words a fault, and lines that must mean nothing."""

import io
from pathlib import Path

import pytest

from envsolve.kb import Knowledge
from envsolve.model.errors import InputError
from envsolve.repair.diagnosis.reading import read
from envsolve.repair.diagnosis.signatures import load_signatures, wordings

SIGNATURES = load_signatures()
HERE = Path(__file__).parent
FAILED = "\nninja: build stopped: subcommand failed.\n"
NOISE = """\
No CUDA runtime is found, using CUDA_HOME='/usr/local/cuda'
x.py:414: UserWarning: The detected CUDA version (12.2) has a minor version mismatch with the \
version that was used to compile PyTorch (12.1). Most likely this shouldn't be a problem.
x.py:383: UserWarning: Error checking compiler version for cl: [WinError 2] Not found
x.py:502: UserWarning: Attempted to use ninja as the BuildExtension backend but we could not find \
ninja.. Falling back to using the slow distutils backend.
UserWarning: Failed to initialize NumPy: _ARRAY_API not found
op.cu:9:3: warning: 'at::DeprecatedTypeProperties& at::Tensor::type() const' is deprecated
    9 |   AT_ERROR("Not compiled with GPU support");
nvcc warning : The 'compute_35' and 'sm_35' architectures are deprecated
op.cu(4): warning #20011-D: calling a __host__ function("f") from a __host__ __device__ function
"""


def samples():
    """wordings.txt: `## cause`, then logs with a blank line between them."""
    for section in (HERE / "wordings.txt").read_text("utf-8").split("\n## ")[1:]:
        cause, body = section.split("\n", 1)
        for number, log in enumerate(body.strip().split("\n\n")):
            yield pytest.param(cause, log, id=f"{cause}-{number}")


def causes(log):
    return [entry.cause for entry, _ in read(io.BytesIO(log.encode()), SIGNATURES).causes]


@pytest.mark.parametrize(("cause", "log"), list(samples()))
def test_each_wording_gives_its_cause(cause, log):
    assert causes(log)[:1] == ([] if cause == "nothing" else [cause])


@pytest.mark.parametrize("log", sorted((HERE / "logs").glob("*.log")), ids=lambda path: path.stem)
def test_real_logs_give_the_cause_they_are_named_for(log):
    """Made by breaking real builds with torch 2.1.2, nvcc 12.1 or 13.0, and gcc 11 or 12."""
    expected = [] if log.stem in ("success", "unknown") else [log.stem]
    assert causes(log.read_text("utf-8")) == expected


def test_warnings_do_not_outrank_an_error():
    log = NOISE + "op.cu:1:10: fatal error: glm/glm.hpp: No such file or directory" + FAILED
    assert causes(log) == ["third-party-headers-missing"]


def test_warnings_do_not_explain_an_unknown_error():
    assert causes(NOISE + 'op.cu(7): error: identifier "scael" is undefined' + FAILED) == []


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("KeyError: 'epoch'", []),
        ("lightning.MisconfigurationException: no such monitor", []),
        ("IndexError: Target 21 is out of bounds.", ["labels-out-of-range"]),
    ],
)
def test_a_warning_at_the_start_does_not_explain_a_later_traceback(error, expected):
    start = """x.py:1: UserWarning: Failed to load image extension: undefined symbol: _ZN3c10x
cuda.py:1: UserWarning: CUDA initialization: The NVIDIA driver on your system is too old
functional.py:1: UserWarning: Default grid_sample and affine_grid behavior has changed to \
align_corners=False since 1.3.0.
"""
    assert causes(f"{NOISE}{start}Traceback (most recent call last):\n{error}\n") == expected


def test_a_warning_about_the_gpu_explains_an_error_about_it():
    log = "x.py:1: UserWarning: CUDA initialization: The NVIDIA driver on your system is too old\n"
    assert causes(log + "RuntimeError: No CUDA GPUs are available\n")[0] == "driver-too-old"


def test_warnings_mean_nothing_in_a_build_that_succeeded():
    assert causes(NOISE + "Successfully installed op-1.0\n") == []


def test_an_error_outranks_an_earlier_symptom_and_a_later_error():
    log = (
        "a.cu:2:10: fatal error: vendor/x.h: No such file or directory\n"
        "b.cu:1:10: fatal error: THC/THC.h: No such file or directory\n"
        "c++: fatal error: Killed signal terminated program cc1plus\n"
    )
    assert causes(log) == ["removed-torch-api", "out-of-memory", "third-party-headers-missing"]


@pytest.mark.parametrize(
    ("log", "versions"),
    [
        (
            "Using /h/.cache/torch_extensions/py310_cu118 as",
            {"python": "3.10", "torch_cuda": "11.8"},
        ),
        ("torch.__version__  = 1.12.1+cu113", {"torch": "1.12.1", "torch_cuda": "11.3"}),
        ("Cuda compilation tools, release 11.3, V11.3.58", {"cuda": "11.3"}),
        ("/usr/include/c++/11/bits/x.h", {"gcc": "11"}),
        (
            "-gencode=arch=compute_89,code=compute_89 -gencode=arch=compute_89,code=sm_89",
            {"sm": "89"},
        ),
        ("-gencode=arch=compute_70,code=sm_70 -gencode=arch=compute_75,code=sm_75", {}),
        ("torchvision==0.16.2 open-clip-torch==2.20.0", {}),
        (
            "| NVIDIA-SMI 535.104.05  Driver Version: 535.104.05  CUDA Version: 12.2 |",
            {"driver": "535.104.05"},
        ),
        (
            r"C:\Program Files\NVIDIA\CUDA\v11.2\bin\nvcc -ID:\VC\Tools\MSVC\14.28.29910\include",
            {"platform": "win-64", "cuda": "11.2", "msvc": "19.28.29910"},
        ),
    ],
)
def test_versions_are_read(log, versions):
    assert read(io.BytesIO(log.encode()), SIGNATURES).versions == versions


def test_every_pattern_compiles_and_every_cause_is_worded():
    for entry in SIGNATURES.values():
        assert all(wording.compiled() for wording in wordings(entry, SIGNATURES))
        assert not entry.cause or (
            entry.summary
            and (
                entry.advice or entry.requires or entry.lookup or entry.constraints or entry.patched
            )
        )


def test_what_a_signature_explains_exists():
    knowledge = Knowledge()
    explained = {name for entry in SIGNATURES.values() for name in entry.explains}
    assert explained <= {entry.id for entry in (*knowledge.breaks, *knowledge.pins)}


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ("patterns = ['(one|two)']", "no plain text"),
        ("patterns = ['site fault (']", "missing \\)"),
        ("like = 'absent'", "refers to absent"),
    ],
)
def test_a_bad_signature_in_an_overlay_is_named(tmp_path, monkeypatch, fields, problem):
    entry = f"format = 1\n[[entry]]\nid = 'ours'\nsource = 'us'\n{fields}\n"
    (tmp_path / "signatures.toml").write_text(entry)
    monkeypatch.setenv("ENVSOLVE_KNOWLEDGE", str(tmp_path))
    with pytest.raises(InputError, match=f"ours is not valid.*{problem}"):
        read(io.BytesIO(b"site fault ("), load_signatures())
