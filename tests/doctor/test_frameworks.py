"""`doctor` on an environment of JAX or TensorFlow."""

import pytest

from envsolve.host.installed import frameworks_in
from envsolve.kb import Knowledge
from envsolve.model.plan import Framework, Gpu
from envsolve.model.target import InstalledPython, Target
from envsolve.repair.doctor.machine import ActiveMachine
from envsolve.repair.doctor.verdict import judge


def verdict(framework, sm=89, **packages):
    python = InstalledPython(version="3.11", executable="python", frameworks=(framework,))
    target = Target(gpus=(Gpu(f"sm_{sm}", sm),))
    return judge(ActiveMachine(target=target, python=python, packages=packages), None, Knowledge())


def test_a_cuda_build_needs_no_torch_and_no_toolkit():
    found = verdict(Framework("jax", "0.4.30", "12"))
    assert (found.ok, found.environment["jax"]) == (True, "0.4.30, CUDA 12")


@pytest.mark.parametrize(
    ("framework", "sm", "cause", "fix"),
    [
        (Framework("jax", "0.4.30", None), 89, "cpu-only-framework", "jax[cuda12]==0.4.30"),
        (Framework("jax", "0.4.30", "12"), 120, "no-kernel-image", "jax[cuda12]==0.6.0"),
        (Framework("tensorflow", "2.19.0", "12.5"), 120, "no-kernel-image", "RTX 40 series"),
    ],
)
def test_a_build_that_cannot_use_the_gpu_is_found(framework, sm, cause, fix):
    (finding,) = verdict(framework, sm).findings
    assert finding.cause == cause
    assert fix in finding.fix


def test_jax_beside_another_jaxlib_is_found():
    (finding,) = verdict(Framework("jax", "0.4.30", "12"), jaxlib="0.6.0", jaxtyping="0.2").findings
    assert finding.summary == "jax 0.4.30 is installed beside jaxlib 0.6.0"


def test_what_is_installed_is_read_from_its_files(tmp_path):
    for name in ("jax-0.6.0", "jax_cuda12_plugin-0.6.0", "jaxlib-0.6.0", "tensorflow_cpu-2.19.0"):
        (tmp_path / f"{name}.dist-info").mkdir()
    expected = [Framework("jax", "0.6.0", "12"), Framework("tensorflow", "2.19.0", None)]
    assert list(frameworks_in([str(tmp_path)])) == expected
