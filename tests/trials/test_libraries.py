"""Trials with other frameworks and libraries, which these tests download."""

import subprocess

import pytest
from uv import find_uv_bin

pytestmark = pytest.mark.build
PACKAGES = """click datasets diffusers jax lmdb opencv-python-headless optax tensorflow-cpu
torch-geometric transformers<5"""


@pytest.fixture(scope="module")
def python(repo, tmp_path_factory):
    site = tmp_path_factory.mktemp("more") / "site-packages"
    target = ["--python", repo.root / ".envsolve/env/bin/python", "--target", site]
    subprocess.run([find_uv_bin(), "pip", "install", *target, *PACKAGES.split()], check=True)
    return f"PYTHONPATH={site}", "python"


@pytest.mark.parametrize(
    ("script", "way"),
    [
        *(("with_jax.py", way) for way in ("eager", "jit", "scan")),
        *(("with_tensorflow.py", way) for way in ("eager", "function", "fit", "session")),
    ],
)
def test_iterations_are_counted_and_the_loss_is_checked(repo, python, script, way):
    trial = repo.tried(*python, script, way)
    assert (trial["outcome"], trial["reached"], trial["stand_ins"]) == ("passed", "step", [])
    trial = repo.tried(*python, script, way, "nan")
    assert (trial["outcome"], trial["detail"][:15]) == ("failed", "the loss is nan")


def test_a_fault_after_the_second_step_is_inside_the_second_iteration(repo, python):
    trial = repo.tried(*python, "with_jax.py", "jit", "second")
    assert (trial["outcome"], trial["reached"]) == ("failed", "forward")


def test_each_library_has_a_stand_in(repo, python):
    trial = repo.tried(*python, "libraries.py")
    assert (trial["outcome"], trial["reached"]) == ("passed", "end")
    assert set(trial["stand_ins"]) >= {
        "a batch of 2",
        "an LMDB in pictures.lmdb",
        "videos in clips",
        "graphs for PyTorch Geometric's Planetoid",
        "rows for a/corpus",
        "a tokenizer for a/gpt2",
        "untrained weights for a/gpt2",
        "untrained weights for a/vae",
        "torchvision's squeezenet1_1 for that of a/models",
        "one process for many",
    }
