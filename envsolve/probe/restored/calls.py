"""Wrappers that accept an old way of calling. Each is given the new function.

A call that the new release accepts by itself passes through unchanged.
"""

import os
import sys
from functools import wraps
from typing import Any, Callable, List, Optional

Function = Callable[..., Any]


def renaming(new: Function, **renamed: str) -> Function:
    """An old keyword takes its new name; one with no new name changed no result, and is dropped."""

    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        kept = {renamed.get(name, name): value for name, value in kwargs.items()}
        kept.pop("", None)
        return new(*args, **kept)

    return call


def multichannel(new: Function, **_: str) -> Function:
    """None asked for a guess, which differed between releases, so it is left to fail."""

    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("multichannel") is not None:
            kwargs.setdefault("channel_axis", -1 if kwargs.pop("multichannel") else None)
        return new(*args, **kwargs)

    return call


def _default(new: Function, position: int, keyword: str, value: Any) -> Function:
    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) <= position and kwargs.get(keyword) is None:
            kwargs[keyword] = value
        return new(*args, **kwargs)

    return call


def yaml_load(new: Function) -> Function:
    return _default(new, 1, "Loader", sys.modules["yaml"].FullLoader)


def torch_load(new: Function) -> Function:
    return _default(new, 3, "weights_only", False)


def numpy_load(new: Function) -> Function:
    return _default(new, 2, "allow_pickle", True)


def linspace(new: Function) -> Function:
    @wraps(new)
    def call(start: Any, stop: Any, num: Any = 50, *args: Any, **kwargs: Any) -> Any:
        return new(start, stop, int(num), *args, **kwargs)

    return call


def local_rank(new: Function) -> Function:
    """For ArgumentParser.parse_known_args: the launcher's flag, as the script spells it."""

    @wraps(new)
    def parse(self: Any, args: Any = None, namespace: Any = None) -> Any:
        known = self._option_string_actions
        words = sys.argv[1:] if args is None else args
        if "--local_rank" in known and "--local-rank" not in known:
            args = [
                word.replace("-rank", "_rank", 1) if word.split("=")[0] == "--local-rank" else word
                for word in words
            ]
        elif "--local-rank" not in known and "LOCAL_RANK" in os.environ:  # it reads that instead
            args = [word for word in words if not str(word).startswith("--local-rank=")]
        return new(self, args, namespace)

    return parse


def scheduler(new: Function, **_: str) -> Function:
    """For LRScheduler.__init__, to which subclasses pass `verbose` by position too."""

    @wraps(new)
    def init(self: Any, optimizer: Any, last_epoch: int = -1, verbose: bool = False) -> None:
        self.verbose = verbose
        new(self, optimizer, last_epoch)

    return init


def float_betas(new: Function) -> Function:
    def floats(betas: Any) -> Any:
        whole = any(isinstance(beta, int) for beta in betas)
        return tuple(map(float, betas)) if whole else betas

    @wraps(new)
    def init(*args: Any, **kwargs: Any) -> None:
        if len(args) > 3:  # self, params, lr, betas
            args = (*args[:3], floats(args[3]), *args[4:])
        elif "betas" in kwargs:
            kwargs["betas"] = floats(kwargs["betas"])
        new(*args, **kwargs)

    return init


def importable(new: Function) -> Function:
    """For cpp_extension.load, whose module an `import` used to find afterwards."""

    @wraps(new)
    def load(*args: Any, **kwargs: Any) -> Any:
        module = new(*args, **kwargs)
        if isinstance(module, type(sys)):
            sys.modules.setdefault(module.__name__, module)
        return module

    return load


def paths_for_cuda(new: Function) -> Function:
    """For cpp_extension's include_paths and library_paths, which now take a device's name."""

    @wraps(new)
    def paths(*args: Any, **kwargs: Any) -> Any:
        if "cuda" in kwargs:
            args = (bool(kwargs.pop("cuda")), *args)
        if args and isinstance(args[0], bool):
            args = ("cuda" if args[0] else "cpu", *args[1:])
        return new(*args, **kwargs)

    return paths


def is_abi_compatible(compiler: str) -> Any:
    helper = sys.modules["torch.utils.cpp_extension"]
    return helper.get_compiler_abi_compatibility_and_version(compiler)[0]


def stream_of_index(new: Function) -> Function:
    @wraps(new)
    def get_stream(device: Any) -> Any:
        if not isinstance(device, int):
            return new(device)
        return None if device == -1 else new(sys.modules["torch"].device("cuda", device))

    return get_stream


def resize_tensor(
    img: Any, size: Any, interpolation: str = "bilinear", antialias: Any = None
) -> Any:
    """The module that took functional_tensor's place smooths by default, which that never did."""
    from torchvision.transforms import _functional_tensor

    return _functional_tensor.resize(img, size, interpolation, antialias=bool(antialias))


def gca(new: Function, **_: str) -> Function:
    @wraps(new)
    def current_axes(self: Any, **kwargs: Any) -> Any:
        wanted = kwargs.get("projection")
        if kwargs and not (self.axes and wanted in (None, new(self).name)):
            return self.add_subplot(1, 1, 1, **kwargs)
        return new(self)

    return current_axes


def plain_optionals(new: Function) -> Function:
    """HfArgumentParser once knew an Optional by how it prints, which Python 3.9 changed."""
    if "typestring" not in new.__code__.co_varnames:
        return new
    plain: Any = (int, float, str, List[int], List[float], List[str])

    @wraps(new)
    def add_arguments(self: Any, dtype: Any) -> Any:
        for field in dtype.__dataclass_fields__.values():
            field.type = next((kind for kind in plain if field.type == Optional[kind]), field.type)
        return new(self, dtype)

    return add_arguments
