"""One process for many."""

import inspect
import os
import tempfile
from typing import Any, Callable

from ..confinement.patching import replace
from . import run

Function = Callable[..., Any]
ONE = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1"}
_OF_HARDWARE = """gpus devices accelerator strategy distributed_backend num_nodes sync_batchnorm
precision amp_backend amp_level plugins auto_select_gpus"""


def keep_gpu() -> None:
    """A script may ask for the authors' fourth card, and a user's own choice must hold."""

    def put(call: Function, name: Any, value: Any) -> None:
        if os.fsdecode(name) != "CUDA_VISIBLE_DEVICES":
            call(name, value)

    if run.SETTINGS["visible"] is None:
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    else:
        os.environ["CUDA_VISIBLE_DEVICES"] = run.SETTINGS["visible"]
    replace(os, "putenv", put)
    if hasattr(os.environ, "putenv"):  # before Python 3.9
        replace(os.environ, "putenv", put)


def join(torch: Any) -> None:
    for holder in (torch.distributed, getattr(torch.distributed, "distributed_c10d", None)):
        replace(holder, "init_process_group", _group)
    if run.ON_CPU:
        replace(torch.distributed, "barrier", lambda *args, **named: None)
        replace(torch.distributed, "new_group", _subgroup)
        replace(torch.nn.parallel.DistributedDataParallel, "__init__", _parallel)
    for name in ("spawn", "start_processes"):
        replace(torch.multiprocessing, name, _spawn)


def _used() -> None:
    run.stand_in("processes", "one process for many")


def _group(call: Function, backend: Any = None, *args: Any, **named: Any) -> None:
    run.settle()
    if named.get("world_size", 1) > 1 or os.environ.get("WORLD_SIZE") != "1":
        _used()
    os.environ.update(ONE)
    file = os.path.join(tempfile.mkdtemp(), "group")
    call("gloo" if run.ON_CPU else backend, init_method=f"file://{file}", rank=0, world_size=1)


def _subgroup(call: Function, *args: Any, **named: Any) -> Any:
    return call([0], backend="gloo")


def _parallel(call: Function, self: Any, module: Any, *args: Any, **named: Any) -> None:
    for name in ("device_ids", "output_device"):
        named.pop(name, None)
    call(self, module, **named)


def _spawn(call: Function, fn: Function, args: Any = (), *more: Any, **named: Any) -> None:
    _used()
    fn(0, *args)


def unsharded(module: Any) -> None:
    def new(kind: Any, model: Any = None, *args: Any, **named: Any) -> Any:
        _used()
        return module.torch.nn.DataParallel(named.get("module", model))

    if run.ON_CPU:
        module.FullyShardedDataParallel.__new__ = new


def lightning(module: Any) -> None:
    replace(module.Trainer, "__init__", _trainer)


def _trainer(call: Function, self: Any, *args: Any, **named: Any) -> None:
    known = inspect.signature(call).parameters
    for name in filter(known.__contains__, _OF_HARDWARE.split()):
        keeps = not run.ON_CPU and name in ("precision", "amp_backend", "amp_level")
        if not keeps and named.pop(name, None):
            run.stand_in("device", "CUDA on the CPU") if run.ON_CPU else _used()
    if "gpus" in known:
        named["gpus"] = None if run.ON_CPU else 1
    elif "devices" in known:
        named.update(accelerator="cpu" if run.ON_CPU else "gpu", devices=1)
    if "limit_val_batches" in known and run.guess("short", [True, False]):
        run.stand_in("short", "short epochs")
        named.update(limit_train_batches=3, limit_val_batches=2, limit_test_batches=2)
        named.update(val_check_interval=1.0, check_val_every_n_epoch=1, accumulate_grad_batches=1)
    call(self, *args, **named)


def accelerate(module: Any) -> None:
    def make(call: Function, self: Any, *args: Any, **named: Any) -> None:
        run.mark("full precision")
        call(self, *args, **{**named, "mixed_precision": "no"})

    if run.ON_CPU:
        replace(module.Accelerator, "__init__", make)
