"""For `--compare`: what two iterations compute, line by line.

The first stack to run leaves its weights, batches and random draws in a folder, and the second
takes them from there. Dropout is off in both.
"""

import atexit
import collections
import functools
import importlib
import json
import os
import random
import sys
import types
from typing import Any, Callable, Dict, Iterator, List, Set, Tuple

from ..confinement.patching import replace
from . import run
from .data import arrays, paths
from .progress import PROGRESS

Function = Callable[..., Any]
_DRAWS = (
    "rand randn randint randperm rand_like randn_like randint_like normal bernoulli multinomial"
)
_DRAWS_IN_PLACE = "normal_ uniform_ bernoulli_ random_ exponential_ bernoulli multinomial"
_SAMPLES = 64
_MOST_VALUES = 60000


class Recorder:
    def __init__(self, torch: Any) -> None:
        self._torch, self._folder = torch, run.SETTINGS["record"]
        self._follows = run.SETTINGS["follows"]
        self._counts: Dict[str, int] = collections.defaultdict(int)
        self._shared: Set[int] = set()  # the modules and weights that are the same on both
        self._values: List[Dict[str, Any]] = []
        self._frames: Dict[int, Tuple[int, Dict[str, Any]]] = {}
        self._before: Dict[int, Any] = {}  # each weight, as it was before its step
        self._is_tracing = False

    def _key(self, name: str) -> str:
        self._counts[name] += 1
        return f"{name} #{self._counts[name]}"

    def share(self, name: str, tensor: Any, *, any_shape: bool = False) -> None:
        """Make the tensor the same on both stacks."""
        file = os.path.join(self._folder, self._key(name).replace(os.sep, "_") + ".npy")
        with paths.truthfully():
            if tensor.is_sparse or "bfloat" in str(tensor.dtype):
                return
            if not self._follows:
                arrays.numpy().save(file, tensor.detach().numpy())
            elif os.path.exists(file):
                array = arrays.numpy().load(file)
                first = self._torch.from_numpy(
                    array.astype("uint8") if array.dtype == bool else array
                )
                if first.shape == tensor.shape and 0 not in tensor.stride():
                    tensor.data.copy_(first)
                elif any_shape:
                    tensor.data = first.to(tensor.dtype)

    def drawn(self, call: Function, *args: Any, **named: Any) -> Any:
        result, frame = call(*args, **named), run.own_frame()
        caller = next(run.callers()).f_code.co_filename
        if frame and (run.OWN.holds(caller) or "distributions" in caller or self._is_tracing):
            self.share(f"draw {_statement(frame.f_code.co_filename, frame.f_lineno)}", result)
        return result

    def called(self, call: Function, layer: Any, *args: Any, **named: Any) -> Any:
        if id(layer) not in self._shared and next(layer.parameters(), None) is not None:
            for inner in layer.modules():
                self._shared.add(id(inner))
                if isinstance(getattr(inner, "dropout", None), float):
                    inner.dropout = 0.0
            for name, tensor in layer.state_dict(keep_vars=True).items():
                if hasattr(tensor, "is_sparse") and id(tensor) not in self._shared:
                    self._shared.add(id(tensor))
                    self.share(f"weight {name}", tensor)
            self._trace()
        return call(layer, *args, **named)

    def hear(self, event: str, value: Any) -> None:
        if event == "fetching":
            sys.settrace(None)
        elif event == "batch":
            frame = run.own_frame()
            place = _statement(frame.f_code.co_filename, frame.f_lineno) if frame else ""
            for tensor in self._tensors(value, 4):
                self.share(f"batch {place}", tensor, any_shape=True)
            _seed(self._counts[f"batch {place}"])
            self._trace()
        elif event == "optimizer":
            for weight in _weights(value):
                self.share("first weight", weight)
        elif event == "loss":
            for loss in value:
                self._keep("loss", "the loss", loss)
        elif event == "stepping":
            for weight in _weights(value):
                if weight.grad is not None and not weight.grad.is_sparse:
                    self._keep("gradient", "the gradients", weight.grad)
                self._before[id(weight)] = weight.detach().clone()
        elif event == "step":
            self._stepped(value)
        elif event == "whole":
            self.end()

    def _stepped(self, optimizer: Any) -> None:
        """Adam makes much of the last digits, so only the length of the step is compared."""
        moves = [(w.detach() - self._before.pop(id(w), w)).norm() for w in _weights(optimizer)]
        self._keep("update", "the optimizer's step", self._torch.stack(moves).norm())
        for weight in _weights(optimizer):
            self.share("later weight", weight)

    def end(self) -> None:
        sys.settrace(None)
        with open(os.path.join(self._folder, f"{int(self._follows)}.json"), "w") as file:
            json.dump(self._values, file)

    def _tensors(self, value: Any, depth: int) -> Iterator[Any]:
        if self._torch.is_tensor(value):
            yield value
        elif depth:
            table = value if isinstance(value, dict) else getattr(value, "__dict__", {})
            for part in value if isinstance(value, (list, tuple)) else table.values():
                yield from self._tensors(part, depth - 1)

    def _keep(self, kind: str, name: str, tensor: Any, place: str = "") -> None:
        frame = run.own_frame()
        place = place or (_statement(frame.f_code.co_filename, frame.f_lineno) if frame else "")
        if len(self._values) < _MOST_VALUES or kind != "value":
            flat = tensor.detach().reshape(-1)
            part = flat[:: max(1, len(flat) // _SAMPLES) | 1][:_SAMPLES]
            numbers = (part.abs() if "complex" in str(part.dtype) else part).double().tolist()
            key = self._key(f"{kind} {place} {name}")
            found = {"key": key, "kind": kind, "name": name, "place": place, "numbers": numbers}
            self._values.append({**found, "size": len(flat)})

    def _trace(self) -> None:
        self._is_tracing = True
        if not PROGRESS.is_whole:
            sys.settrace(lambda frame, *_: self._on_line if run.is_own(frame) else None)
            for frame in filter(run.is_own, run.callers()):
                frame.f_trace = self._on_line

    def _on_line(self, frame: types.FrameType, event: str, result: Any) -> Any:
        """The tensors that are new were made by the line before."""
        line, before = self._frames.pop(id(frame), (0, {}))
        now = dict(frame.f_locals)
        if event == "return":
            now["the result"] = result
        now = {
            k: v for k, v in now.items() if isinstance(v, self._torch.Tensor) and not v.is_sparse
        }
        seen = {name: (tensor, tensor._version) for name, tensor in now.items()}
        for name, (tensor, version) in seen.items() if line else ():
            old = before.get(name, (None, 0))
            if old[0] is not tensor or (old[1] != version and not tensor.is_leaf):
                self._keep("value", name, tensor, _statement(frame.f_code.co_filename, line))
        if event != "return":
            self._frames[id(frame)] = frame.f_lineno, seen
        return self._on_line


@functools.lru_cache(None)
def _statement(file: str, line: int) -> str:
    """Pythons differ in which of a statement's lines they are on."""
    steps = run.OWN.steps_to(file, line)
    return f"{os.path.relpath(file, run.OWN.repo)}:{steps[-1][0].lineno if steps else line}"


def _weights(optimizer: Any) -> List[Any]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def _seed(number: int) -> None:
    random.seed(number)
    arrays.numpy().random.seed(number)
    sys.modules["torch"].manual_seed(number)


def start(torch: Any) -> None:
    recorder = Recorder(torch)
    PROGRESS.listeners.append(recorder.hear)
    atexit.register(recorder.end)
    _seed(0)
    for holder, names in ((torch, _DRAWS), (torch.Tensor, _DRAWS_IN_PLACE)):
        for name in names.split():
            replace(holder, name, recorder.drawn)
    if run.SETTINGS["follows"]:  # an old TorchScript cannot compile the hooks
        replace(torch.jit, "script", lambda call, code, *args, **named: code)
    for name in ("dropout", "dropout2d", "dropout3d"):
        replace(torch.nn.functional, name, lambda call, input, *args, **named: input)
    sampler = importlib.import_module("torch.utils.data").RandomSampler
    replace(sampler, "__iter__", lambda call, self: iter(sorted(call(self))))
    replace(torch.nn.Module, "__call__", recorder.called)
