"""Prints whether JAX or TensorFlow has its CUDA parts, and whether it computes on the GPU."""

import ctypes
import json
import os
import sys
from importlib import import_module
from typing import Any, Callable, Dict, List, Tuple

from .lacking import has_driver
from .restored import cuda_libraries


def gpus_here() -> List[int]:
    """Ask the driver itself, since a framework that cannot use a GPU says that there is none."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return []
    count, major, minor, found = ctypes.c_int(), ctypes.c_int(), ctypes.c_int(), []
    if driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0:
        for device in range(count.value):
            driver.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), device)
            found.append(major.value * 10 + minor.value)
    return found


def jax_lacks(jax: Any) -> List[str]:
    metadata = import_module("importlib.metadata")
    names = ((one.metadata["Name"] or "").replace("_", "-") for one in metadata.distributions())
    parts = {name.rpartition("-")[2] for name in names if name.startswith("jax-cuda")}
    return [f"its CUDA {part}" for part in ("plugin", "pjrt") if part not in parts]


def tensorflow_lacks(tensorflow: Any) -> List[str]:
    if not tensorflow.test.is_built_with_cuda():
        return ["CUDA"]
    if sys.platform != "linux":
        return []
    with open("/proc/self/maps") as maps:
        loaded = maps.read()
    needed = (name for name in cuda_libraries.NAMES if name not in cuda_libraries.OF_SOME)
    return [f"lib{name}" for name in needed if f"/lib{name}.so" not in loaded]


def jax_sum(jax: Any, device: int) -> float:
    """A convolution needs cuDNN, a product cuBLAS, and the gradient a compiled kernel."""

    def total(x: Any) -> Any:
        return jax.lax.conv(x, x[..., :1, :1], (1, 1), "SAME").sum() + (x @ x).sum()

    ones = jax.device_put(jax.numpy.ones((1, 1, 2, 2)), jax.devices("gpu")[device])
    return float(jax.jit(jax.grad(total))(ones).sum())


def tensorflow_sum(tensorflow: Any, device: int) -> float:
    tf = tensorflow.compat.v1
    with tf.Graph().as_default(), tf.device(f"/GPU:{device}"):
        x = tf.placeholder(tf.float32, (1, 2, 2, 1))
        square = tf.reshape(x, (2, 2))
        total = tf.reduce_sum(tf.nn.conv2d(x, x[:, :1, :1], [1] * 4, "SAME"))
        slope = tf.gradients(total + tf.reduce_sum(tf.matmul(square, square)), x)[0]
        with tf.Session() as session:  # which, unlike eager code, never falls back to the CPU
            return float(session.run(slope, {x: [[[[1], [1]], [[1], [1]]]]}).sum())


_WAYS: Dict[str, Tuple[Callable[[Any], List[str]], Callable[[Any, int], float]]] = {
    "jax": (jax_lacks, jax_sum),
    "tensorflow": (tensorflow_lacks, tensorflow_sum),
}
_RIGHT_SUM = 24


def main(asked: str) -> None:
    name, sms, was_visible = json.loads(asked)
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", TF_FORCE_GPU_ALLOW_GROWTH="true")
    framework, (lacks, compute) = import_module(name), _WAYS[name]
    seen = {"version": framework.__version__, "lacks": lacks(framework)}
    print("\nenvsolve:", json.dumps(seen), flush=True)
    here = gpus_here()
    devices = [device for device, sm in enumerate(here) if sm in sms]
    if devices:
        try:
            right = compute(framework, devices[0]) == _RIGHT_SUM
            seen["gpu"] = right, "ok" if right else "gave wrong numbers"
        except Exception as error:
            seen["gpu"] = False, str(error).strip()[:500]
    elif was_visible and not here and has_driver():
        seen["gpu"] = False, "the driver shows no GPU"
    print("\nenvsolve:", json.dumps(seen), flush=True)
