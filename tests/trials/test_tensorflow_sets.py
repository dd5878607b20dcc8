"""A trial invents the data sets that Keras and TensorFlow Datasets would download."""

import subprocess

import pytest
from uv import find_uv_bin

pytestmark = pytest.mark.build
PACKAGES = ("tensorflow-cpu", "tensorflow-datasets", "importlib-resources", "tokenizers")


def test_each_set_has_a_stand_in(repo, tmp_path):
    target = ["--python", repo.root / ".envsolve/env/bin/python", "--target", tmp_path]
    subprocess.run([find_uv_bin(), "pip", "install", *target, *PACKAGES], check=True)
    trial = repo.tried(f"PYTHONPATH={tmp_path}", "python", "tensorflow_sets.py")
    assert (trial["outcome"], trial["reached"]) == ("passed", "step"), trial["detail"]
    assert {"pictures for Keras's mnist", "examples for TensorFlow's cifar10"} <= set(
        trial["stand_ins"]
    )
    trial = repo.tried(f"PYTHONPATH={tmp_path}", "python", "tensorflow_files.py")
    assert (trial["outcome"], trial["reached"]) == ("passed", "step"), trial["detail"]
    assert {
        "TFRecords in data",
        "a tokenizer for model/tokenizer.json",
        "untrained weights for mobilenet_2_5_224_tf_no_top.h5",
    } <= set(trial["stand_ins"])
