"""CUDA on the CPU. The repo's code is told of a GPU, and libraries are not."""

import abc
import collections
import contextlib
import functools
import types
from typing import Any, Callable, Dict

from ..confinement.patching import replace
from . import rewinding, run

Function = Callable[..., Any]
_FACTORIES = """tensor as_tensor asarray zeros ones empty full eye arange range linspace logspace
rand randn randint randperm normal zeros_like ones_like empty_like full_like rand_like randn_like
randint_like empty_strided scalar_tensor sparse_coo_tensor sparse_csr_tensor tril_indices
triu_indices hann_window hamming_window blackman_window bartlett_window kaiser_window"""
_METHODS = "new new_tensor new_zeros new_ones new_empty new_full"
_TYPES = "Float Double Long Int Short Char Byte Bool"
_MEMORY = 24 << 30
_ANSWERS = {
    "is_available": True,
    "device_count": 1,
    "current_device": 0,
    "get_device_name": "stand-in",
    "get_device_capability": (8, 0),
    "is_bf16_supported": True,
    "mem_get_info": (_MEMORY, _MEMORY),
    "memory_summary": "",
    "memory_stats": collections.defaultdict(int),
    "get_device_properties": types.SimpleNamespace(
        name="stand-in", major=8, minor=0, total_memory=_MEMORY, multi_processor_count=1
    ),
    **dict.fromkeys(("memory_allocated", "memory_reserved", "memory_cached"), 0),
    **dict.fromkeys(("utilization", "memory_usage", "temperature", "power_draw"), 0),
    **dict.fromkeys(("max_memory_allocated", "max_memory_reserved", "max_memory_cached"), 0),
}
_IDLE = """set_device synchronize init ipc_collect reset_peak_memory_stats
reset_max_memory_cached reset_accumulated_memory_stats set_rng_state set_rng_state_all
set_per_process_memory_fraction reset_max_memory_allocated"""


class _Idle(contextlib.ContextDecorator):
    """A stream, an event, or the choice of a device."""

    def __init__(self, *args: Any, **named: Any) -> None:
        pass

    def __enter__(self) -> "_Idle":
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    def elapsed_time(self, other: object) -> float:
        return 1.0

    wait_stream = wait_event = record = record_event = wait = synchronize = __init__


def pretend(torch: Any) -> None:
    _answer_for_a_gpu(torch)
    _keep_tensors(torch)
    _keep_precision(torch)
    replace(torch.nn.DataParallel, "__init__", _alone)
    replace(torch.nn.parallel, "data_parallel", _call_alone)
    if hasattr(torch.nn, "SyncBatchNorm"):
        torch.nn.SyncBatchNorm.forward = torch.nn.modules.batchnorm._BatchNorm.forward
        torch.nn.SyncBatchNorm.convert_sync_batchnorm = staticmethod(lambda module, *_, **k: module)
    replace(torch, "compile", _uncompiled)
    replace(torch.nn.Module, "compile", lambda *args, **named: None)
    for name in ("Adam", "AdamW", "SGD"):
        replace(getattr(torch.optim, name, None), "__init__", _unfused)


def _used() -> None:
    run.stand_in("device", "CUDA on the CPU")


def on_cpu(device: Any) -> Any:
    is_named = isinstance(device, str) or type(device).__name__ == "device"
    if type(device) is int or (is_named and str(device).startswith("cuda")):
        _used()
        return "cpu"
    return device


def _is_told(caller: types.FrameType) -> bool:
    """Most libraries do without a GPU. One that holds the repo's training loop may not."""
    package = str(caller.f_globals.get("__name__")).partition(".")[0]
    may_need = package != "torch" and not rewinding.is_due() and run.own_frame()
    return run.is_own(caller) or bool(may_need and run.guess(f"gpu {package}", [False, True]))


def _answer_for_a_gpu(torch: Any) -> None:
    def answer(value: Any, call: Function, *args: Any, **named: Any) -> Any:
        is_own = _is_told(next(run.callers()))
        if is_own:
            _used()
        if is_own and call.__name__ == "device_count":
            return run.guess("gpus", [1, 2, 4, 8])
        is_honest = call.__name__ in ("is_available", "device_count", "get_device_capability")
        return call(*args, **named) if is_honest and not is_own else value

    for name, value in {**_ANSWERS, **dict.fromkeys(_IDLE.split())}.items():
        replace(torch.cuda, name, functools.partial(answer, value))
    for name in ("current_stream", "default_stream", "stream"):
        replace(torch.cuda, name, functools.partial(answer, _Idle()))
    replace(torch.cuda, "get_rng_state", lambda *args, **named: torch.get_rng_state())
    replace(torch.cuda, "get_rng_state_all", lambda call: [torch.get_rng_state()])
    for name in ("Stream", "Event", "device", "device_of"):
        idle = type(name, (_Idle,), {})
        for base in getattr(torch.cuda, name, object).__mro__:
            if isinstance(base, abc.ABCMeta):  # torch._dynamo checks for these, up to torch 2.5
                base.register(idle)
        setattr(torch.cuda, name, idle)
    for name in ("range_push", "range_pop"):
        replace(getattr(torch.cuda, "nvtx", None), name, lambda *args: None)


def _keep_tensors(torch: Any) -> None:
    tensor, fft, scripted = torch.Tensor, getattr(torch, "fft", None), _scripted(torch)
    for holder, names in ((torch, _FACTORIES), (tensor, _METHODS), (fft, "fftfreq rfftfreq")):
        for name in filter(functools.partial(hasattr, holder), names.split()):
            before = id(getattr(holder, name))
            replace(holder, name, _made)
            if before in scripted:
                scripted[id(getattr(holder, name))] = scripted[before]
    replace(tensor, "to", _moved)
    replace(torch.nn.Module, "to", _moved)
    replace(tensor, "type", _typed)
    for holder in (tensor, torch.nn.Module):
        replace(holder, "cuda", _stays)
    for name in ("to", "cuda"):
        replace(torch.nn.Module, name, _with_new_buffers)
    tensor.pin_memory = tensor.record_stream = lambda self, *args, **named: self
    for name in _TYPES.split():
        setattr(torch.cuda, f"{name}Tensor", getattr(torch, f"{name}Tensor", None))
    torch.cuda.HalfTensor = torch.FloatTensor
    replace(torch, "set_default_tensor_type", lambda call, kind: call(_cpu_type(kind)))
    replace(torch, "set_default_device", lambda call, device: call(on_cpu(device)))
    if hasattr(torch, "compile"):  # earlier, the class cannot be derived from

        class Kind(type(torch.Generator)):  # type: ignore[misc]
            def __instancecheck__(cls, value: object) -> bool:
                return isinstance(value, cls.__mro__[1])

            def __call__(cls, device: Any = "cpu") -> Any:
                return cls.__mro__[1](on_cpu(device))

        torch.Generator = Kind("Generator", (torch.Generator,), {})


def _scripted(torch: Any) -> Dict[int, str]:
    """TorchScript knows torch's functions by their identity."""
    holder = getattr(torch.jit, "_builtins", torch.jit)
    table: Dict[int, str] = holder._get_builtin_table()
    return table


def _made(call: Function, *args: Any, **named: Any) -> Any:
    if "device" in named:
        named["device"] = on_cpu(named["device"])
    return call(*args, **named)


def _stays(call: Function, self: Any, *args: Any, **named: Any) -> Any:
    _used()
    return self


def _with_new_buffers(call: Function, model: Any, *args: Any, **named: Any) -> Any:
    """On its way to a GPU a buffer is copied, and one that was a `Parameter` is then no leaf."""
    for layer in model.modules():
        for name, buffer in layer._buffers.items():
            if buffer is not None and buffer.requires_grad and buffer.is_leaf:
                layer._buffers[name] = buffer.clone()
    return call(model, *args, **named)


def _moved(call: Function, self: Any, *args: Any, **named: Any) -> Any:
    return _made(call, self, *map(on_cpu, args[:1]), *args[1:], **named)


def _cpu_type(kind: Any) -> Any:
    return kind.replace("cuda.", "") if isinstance(kind, str) else kind


def _typed(call: Function, self: Any, *args: Any, **named: Any) -> Any:
    return call(self, *map(_cpu_type, args), **named)


def _keep_precision(torch: Any) -> None:
    """Half precision is slow on a CPU, where it is there at all."""

    def full(call: Function, self: Any, *args: Any, **named: Any) -> Any:
        run.mark("full precision")
        return self.float()

    def off(call: Function, self: Any, *args: Any, **named: Any) -> None:
        run.mark("full precision")
        kinds = [each for each in (*args[:1], named.get("device_type")) if isinstance(each, str)]
        call(self, *kinds[:1], enabled=False)

    for holder in (torch.Tensor, torch.nn.Module):
        replace(holder, "half", full)
    amp = getattr(torch.cuda, "amp", None)
    scaler = getattr(torch, "GradScaler", None) or getattr(amp, "GradScaler", None)
    replace(scaler, "state_dict", lambda call, self: {"scale": 1.0, **call(self)})
    replace(getattr(torch, "autocast", None) or getattr(amp, "autocast", None), "__init__", off)


def _alone(call: Function, self: Any, module: Any, *args: Any, **named: Any) -> None:
    call(self, module)


def _call_alone(call: Function, module: Any, inputs: Any, *args: Any, **named: Any) -> Any:
    inputs = inputs if isinstance(inputs, tuple) else (inputs,)
    return module(*inputs, **named.get("module_kwargs") or {})


def _uncompiled(call: Any, model: Any = None, **named: Any) -> Any:
    if run.own_frame():
        run.stand_in("device", "no torch.compile")
    return model if model is not None else lambda function: function


def _unfused(call: Function, *args: Any, **named: Any) -> None:
    named.pop("fused", None)
    named.pop("capturable", None)
    call(*args, **named)
