"""What each Python of a trial does as it starts."""

import faulthandler
import io
import json
import os
import threading
from typing import Any, Callable

from .. import bytecode
from ..confinement.patching import AfterImport, replace
from . import (
    arguments,
    cpu,
    layers,
    loaders,
    options,
    pretrained,
    processes,
    rewinding,
    run,
    stops,
    weights,
)
from .data import databases, folders, hub, items, readers, sets, tensorflow_sets
from .frameworks import in_jax, in_tensorflow, in_torch, keras_weights, tfrecords


def start() -> None:
    faulthandler.enable()
    bytecode.copy_to(os.environ[bytecode.FOLDER])
    stops.watch()
    AfterImport(dict.fromkeys(in_tensorflow.OPTIMIZERS, in_tensorflow.watch_optimizers))
    AfterImport(
        {
            "tensorflow": in_tensorflow.watch,
            "jax": in_jax.watch,
            "optax": in_jax.watch_optax,
            "equinox": in_jax.watch_equinox,
        }
    )
    if run.SETTINGS["is_bare"]:
        AfterImport({"torch": in_torch.watch})
        return
    if run.SETTINGS["guards"]:
        from . import leaving

        leaving.start()
    arguments.hook()
    processes.keep_gpu()
    arguments.hook_variables()
    folders.hook()
    replace(json, "loads", options.shrunk)
    readers.hook()
    replace(os, "popen", _popen)
    replace(threading.Thread, "start", _start_thread)
    AfterImport(
        {
            "torch": _torch,
            "torch.utils.data.dataset": items.hook,
            "torch.utils.data.dataloader": loaders.shrink,
            "torch.distributed.fsdp.fully_sharded_data_parallel": processes.unsharded,
            "torch.hub": weights.hook_hub,
            "torch.utils.model_zoo": weights.hook_model_zoo,
            "torchvision.datasets": sets.hook,
            "datasets.load": hub.hook_datasets,
            "torch_geometric.datasets": hub.hook_graphs,
            "diffusers.configuration_utils": pretrained.hook_diffusers_configs,
            "diffusers.models.modeling_utils": pretrained.hook_diffusers_models,
            "diffusers.modeling_utils": pretrained.hook_diffusers_models,
            "timm.models._builder": weights.hook_timm,
            "timm.models.helpers": weights.hook_timm,
            "safetensors.torch": weights.hook_safetensors,
            "transformers.configuration_utils": pretrained.hook_configs,
            "transformers.modeling_utils": pretrained.hook_models,
            "transformers.tokenization_utils_base": pretrained.hook_tokenizers,
            "transformers.tokenization_auto": pretrained.hook_tokenizers,
            "transformers.models.auto.tokenization_auto": pretrained.hook_tokenizers,
            "pytorch_lightning.trainer.trainer": processes.lightning,
            "lightning.pytorch.trainer.trainer": processes.lightning,
            "accelerate.accelerator": processes.accelerate,
            "yaml": lambda module: replace(module, "load", options.shrunk),
            "click.core": options.hook_click,
            "click.types": arguments.hook_click_paths,
            "absl.flags": options.hook_absl,
            "ml_collections": options.hook_config_dict,
            "yacs.config": options.hook_yacs,
            "tyro": lambda module: replace(module, "cli", options.shrunk_object),
            "lmdb": databases.hook,
            "tensorflow_datasets.core.dataset_info": tensorflow_sets.hook_descriptions,
            "tensorflow_datasets.core.dataset_builder": tensorflow_sets.hook_builders,
            **dict.fromkeys(tensorflow_sets.KERAS_MODULES, tensorflow_sets.hook_keras),
            **dict.fromkeys(keras_weights.FETCHERS, keras_weights.hook_fetcher),
            **dict.fromkeys(keras_weights.MODELS, keras_weights.hook_model),
            "tensorflow": tfrecords.hook,
            "tokenizers": pretrained.hook_tokenizer_files,
            "wandb": _wandb,
        }
    )


def _torch(torch: Any) -> None:
    rewinding.hold_threads(torch)
    if run.ON_CPU:
        cpu.pretend(torch)
        layers.hook(torch)
    processes.join(torch)
    weights.hook(torch)
    if run.SETTINGS["record"]:
        from . import recording

        recording.start(torch)
    in_torch.watch(torch)


def _wandb(module: Any) -> None:
    def init(call: Callable[..., Any], *args: Any, **named: Any) -> Any:
        return call(*args, **{**named, "mode": "disabled"})

    replace(module, "login", lambda *args, **named: True)
    replace(module, "init", init)


def _popen(call: Callable[..., Any], command: str, *args: Any, **named: Any) -> Any:
    return io.StringIO("24 80") if command == "stty size" else call(command, *args, **named)


def _start_thread(call: Callable[..., Any], thread: threading.Thread) -> None:
    run.settle()
    call(thread)
