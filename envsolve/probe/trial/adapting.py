"""The repo's own functions that fit pretrained weights to a model.

They look into the weights in ways that no stand-in satisfies. So where the weights are absent and
such a function fails, the model stays as it was.
"""

import functools
import re
import sys
import types
from typing import Any, Callable, Dict

from ..confinement.patching import replace
from . import run, stops

Function = Callable[..., Any]
_LOADS = re.compile(
    r"(?!.*(resume|data))_?(load|init\w*_from|interpolate_pos)"
    r"(\w*(weight|pretrain|checkpoint|ckpt|state|param|embed)\w*|_from)"
)
_forgiving: Dict[Function, Function] = {}
_modules = [0]  # how many there were at the last look


def hook(torch: Any) -> None:
    replace(torch.nn.Module, "__init__", _made)


def _made(call: Function, *args: Any, **named: Any) -> None:
    """A model is made before it is given weights, and by then its modules are imported."""
    if len(sys.modules) != _modules[0]:
        _modules[0] = len(sys.modules)
        for module in run.OWN.modules():
            kinds = [each for each in vars(module).values() if issubclass(type(each), type)]
            for holder in (module, *kinds):
                _wrap_in(holder)
    call(*args, **named)


def _wrap_in(holder: Any) -> None:
    for name, value in list(vars(holder).items()):
        is_loader = type(value) is types.FunctionType and _LOADS.fullmatch(value.__name__)
        if is_loader and run.OWN.holds(value.__code__.co_filename):
            setattr(holder, name, _forgiving.setdefault(value, _forgive(value)))


def _forgive(call: Function) -> Function:
    @functools.wraps(call)
    def load(*args: Any, **named: Any) -> Any:
        try:
            return call(*args, **named)
        except Exception as error:
            kind = sys.modules["torch"].nn.Module
            models = [each for each in (*args, *named.values()) if isinstance(each, kind)]
            are_absent = run.is_marked("invented weights") and not run.is_marked("reloaded")
            if not (models and are_absent) or stops.is_sure(error):
                raise
        run.stand_in("weights", f"leaving out the rest of {call.__name__}")
        return models[0]

    return load
