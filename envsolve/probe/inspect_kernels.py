"""Prints whether CuPy, Numba, Taichi or Warp computes on the GPU, where a planned one is here."""

import json
from importlib import import_module
from typing import Callable, Dict

from .inspect_framework import gpus_here


def cupy_works() -> bool:
    return float((import_module("cupy").arange(4) * 2).sum()) == 12


def numba_works() -> bool:
    def double(x):  # type: ignore[no-untyped-def]
        x[3] *= 2

    cuda = import_module("numba.cuda")
    values = cuda.to_device(import_module("numpy").arange(4))
    cuda.jit(double)[1, 1](values)
    return int(values.copy_to_host()[3]) == 6


def taichi_works() -> bool:
    taichi = import_module("taichi")
    taichi.init(arch=taichi.cuda)  # which takes the CPU if it must
    return bool(taichi.lang.impl.current_cfg().arch == taichi.cuda)


def warp_works() -> bool:
    warp = import_module("warp")
    warp.init()
    return bool(warp.is_cuda_available())


WORKS: Dict[str, Callable[[], bool]] = {
    "cupy": cupy_works,
    "numba": numba_works,
    "taichi": taichi_works,
    "warp": warp_works,
}


def main(asked: str) -> None:
    names, sms, _ = json.loads(asked)
    seen = {}
    for name in names if set(gpus_here()[:1]) & set(sms) else ():
        try:
            works = WORKS[name]()
            seen[name] = works, "ok" if works else "it does not compute there"
        except Exception as error:
            seen[name] = False, str(error).strip()[:500]
    print("\nenvsolve:", json.dumps({"imports": seen}), flush=True)
