"""Saving and loading checkpoints. In place of an absent one, a model keeps its first weights."""

import glob
import os
import re
import sys
from collections import OrderedDict
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Callable, Iterator
from urllib.parse import urlparse

from ..confinement import refuses_writes
from ..confinement.patching import replace
from . import cpu, run
from .data import media, paths, records
from .progress import PROGRESS

Function = Callable[..., Any]
_COUNTS = re.compile(r"epoch|iter|step|best|acc|loss|score")
_OF_A_LAYER = re.compile(r"\.(weight|bias|running_\w+)$|embed(ding)?$|token$|_table$")
_OF_THE_HUB = {"force_reload", "trust_repo", "skip_validation", "verbose", "source"}
_OF_DATA = re.compile(r"(?i)data|feat|cache|train|embed|label")
_OF_WEIGHTS = re.compile(r"(?i)state|model|weight|ckpt|checkpoint|pretrain|net\b|resume")


class Weights(OrderedDict):  # type: ignore[type-arg]
    """A checkpoint that has whatever is asked of it, and changes nothing."""

    def __missing__(self, key: Any) -> Any:
        name = str(key)
        if _OF_A_LAYER.search(name):
            return _first_weight(name)
        if re.fullmatch("height|width", name):
            return media.size()
        return 0 if _COUNTS.search(name) and "." not in name else Weights()

    def __delitem__(self, key: Any) -> None:
        if key in self:
            super().__delitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(value, Weights):
            super().__setitem__(key, value)

    def pop(self, key: Any, *default: Any) -> Any:
        return super().pop(key, *default or [Weights()])

    def items(self) -> Any:
        """A script may keep those that its model has, and give up if there are none."""
        frame = run.own_frame()
        compares = frame and ".state_dict()" in paths.function(frame) and not self
        if frame and compares and run.guess(f"keys {run.site(frame)}", [True, False]):
            return next(_weights_at_hand(), {}).items()
        return super().items()

    def copy(self, *args: Any, **named: Any) -> "Weights":
        return self

    # A checkpoint may hold a whole model, of which the script wants only the weights.
    state_dict = float = half = cpu = cuda = to = eval = copy


def _weights_at_hand() -> Iterator[Any]:
    """Those of each model among the script's variables."""
    kind = sys.modules["torch"].nn.Module
    for frame in filter(run.is_own, run.callers()):
        yield from (each.state_dict() for each in frame.f_locals.values() if isinstance(each, kind))


def _first_weight(name: str) -> Any:
    """A script may adapt one weight to its model."""
    for weights in _weights_at_hand():
        for key in weights:
            if key.endswith(name) or name.endswith(key):
                return weights[key].clone()
    return sys.modules["torch"].zeros(1, 1, 1, 1)


def hook(torch: Any) -> None:
    replace(torch, "save", _save)
    replace(torch, "load", _load)
    replace(torch.nn.Module, "load_state_dict", _load_state)
    replace(torch.optim.Optimizer, "load_state_dict", _load_state)


def hook_hub(module: Any) -> None:
    replace(module, "list", _listed)
    replace(module, "load", _from_hub)
    replace(module, "load_state_dict_from_url", _download)


def hook_model_zoo(module: Any) -> None:
    replace(module, "load_url", _download)


def hook_timm(module: Any) -> None:
    def load(call: Function, model: Any, *args: Any, **named: Any) -> None:
        try:
            call(model, *args, **named)
        except Exception:  # each release has its own error for a download
            _invented(type(model).__name__)

    replace(module, "load_pretrained", load)


def hook_safetensors(module: Any) -> None:
    def load(call: Function, filename: Any, device: Any = "cpu") -> Any:
        if paths.wanted(filename):
            return _invented(paths.shown(filename))
        return call(filename, cpu.on_cpu(device) if run.ON_CPU else device)

    replace(module, "load_file", load)


def _invented(name: str) -> Weights:
    run.stand_in("weights", f"untrained weights for {name}")
    run.mark("invented weights")
    return Weights()


def _save(call: Function, obj: Any, f: Any, *args: Any, **named: Any) -> None:
    path = paths.of(f) or paths.of(getattr(f, "name", None))
    if paths.of(f):
        f = paths.to_write(path, aside=refuses_writes())
    run.mark("saving")
    call(obj, f, *args, **named)
    run.mark("saving", False)
    if path:
        PROGRESS.saved(path, obj)


def _load(call: Function, f: Any, map_location: Any = None, *args: Any, **named: Any) -> Any:
    path, saved = paths.of(f) or paths.of(getattr(f, "name", None)), run.SETTINGS["saved"]
    frame = paths.wanted(f)
    if frame:
        forms = list(_forms(path, paths.statement(frame)))
        form = run.guess(f"load {run.site(frame)}", forms)
        if form == "weights":
            run.note("absent", path=path)
            return _invented(paths.shown(path))
        if form != "saved":
            paths.invent(path, "arrays")
            return records.tensors(records.value(form, run.site(frame), path, 0))
        run.stand_in("weights", f"what the trial saved, for {paths.shown(path)}")
        f = saved[-1]
    elif path in saved:
        run.mark("reloaded")
    if run.ON_CPU:
        map_location = "cpu"
    return call(paths.to_read(f), map_location, *args, **named)


def _forms(path: str, statement: str) -> Iterator[str]:
    words = f"{os.path.basename(path)} {statement}"
    is_data = _OF_DATA.search(words) and not _OF_WEIGHTS.search(words)
    weights = ["saved", "weights"] if run.SETTINGS["role"] == "evaluate" else ["weights"]
    weights = weights if run.SETTINGS["saved"] else ["weights"]
    data = ["array", "record", "records"]
    yield from [*data, *weights] if is_data else [*weights, *data]


def _load_state(call: Function, holder: Any, state_dict: Any, *args: Any, **named: Any) -> Any:
    """The script may have filtered the invented keys into a dict of its own."""
    is_invented = run.is_marked("invented weights")
    if not (is_invented and (isinstance(state_dict, Weights) or not state_dict)):
        try:
            return call(holder, state_dict, *args, **named)
        except (RuntimeError, KeyError):
            if not is_invented or run.is_marked("reloaded"):
                raise
    is_model = hasattr(holder, "named_parameters")
    return call(holder, holder.state_dict(), strict=False) if is_model else None


def _listed(call: Function, *args: Any, **named: Any) -> Any:
    try:
        return call(*args, **named)
    except (OSError, RuntimeError):
        run.stand_in("weights", "no models from torch.hub")
        return []


def _from_hub(call: Function, repo_or_dir: Any, model: str, *args: Any, **named: Any) -> Any:
    """A model's code cannot be invented, but torchvision or timm may have one of that name."""
    folder = str(repo_or_dir).partition(":")[0].replace("/", "_")
    cache = getattr(sys.modules["torch.hub"], "get_dir", str)()
    with paths.truthfully():
        is_there = os.path.isdir(repo_or_dir) or glob.glob(os.path.join(cache, f"{folder}_*"))
    for library in filter(find_spec, () if is_there else ("torchvision", "timm")):
        make = getattr(import_module(f"{library}.models"), model, None)
        if callable(make):
            run.stand_in("weights", f"{library}'s {model} for that of {repo_or_dir}")
            return make(*args, **{name: named[name] for name in named.keys() - _OF_THE_HUB})
    return call(repo_or_dir, model, *args, **named)


def _download(call: Function, url: str, *args: Any, **named: Any) -> Any:
    """A file that is in torch's cache is used."""
    try:
        return call(url, *args, **named)
    except OSError:
        return _invented(os.path.basename(urlparse(url).path))
