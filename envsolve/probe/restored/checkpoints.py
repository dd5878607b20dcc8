"""What torch's and NumPy's `load` refuse by default: own files, and files of plain data.

A pickle is read once, so the bytes that were judged are those that are loaded.
"""

import io
import os
import pickle
import threading
from contextlib import suppress
from functools import wraps
from types import SimpleNamespace
from typing import Any, Callable

from . import saved
from .names import resolve

Function = Callable[..., Any]
_call = threading.local()  # `unsaid`: whether the torch.load under way left weights_only out
_REFUSAL = (
    "{} needs {}, which is not plain data, and this environment did not save it. Such a file can "
    "run code. If you trust it, pass {} in the call, or --trust-checkpoints to `envsolve install`."
)


class _Pickler(pickle.Pickler):
    def __init__(self, file: Any, *args: Any, **kwargs: Any) -> None:
        self._recording = saved.Recording(file)
        super().__init__(self._recording, *args, **kwargs)

    def dump(self, obj: Any) -> None:
        super().dump(obj)
        self._recording.finish()


def _next_pickle(file: Any) -> bytes:
    import pickletools

    copy = io.BytesIO()

    def copied(data: bytes) -> bytes:
        copy.write(data)
        return data

    reader: Any = SimpleNamespace(
        read=lambda size: copied(file.read(size)), readline=lambda: copied(file.readline())
    )
    try:
        for _ in pickletools.genops(reader):
            pass
    except ValueError as error:
        raise pickle.UnpicklingError(f"the file is damaged, or is no checkpoint: {error}") from None
    return copy.getvalue()


def torch_save(new: Function) -> Function:
    recording = SimpleNamespace(**dict(vars(pickle), Pickler=_Pickler))

    @wraps(new)
    def save(obj: Any, f: Any, pickle_module: Any = pickle, *args: Any, **kwargs: Any) -> Any:
        return new(obj, f, recording if pickle_module is pickle else pickle_module, *args, **kwargs)

    return save


def torch_load(new: Function) -> Function:
    """Only the unpickler differs from that of weights_only, so torch's other guards hold."""
    restricted = resolve("torch._weights_only_unpickler")
    restricted.Unpickler = _lenient(restricted)

    @wraps(new)
    def load(f: Any, *args: Any, **kwargs: Any) -> Any:
        from .plain import Refused

        forced = os.environ.get("TORCH_FORCE_WEIGHTS_ONLY_LOAD") in ("1", "y", "yes", "true")
        outer = getattr(_call, "unsaid", False)
        _call.unsaid = kwargs.get("weights_only") is None and not forced
        try:
            return new(f, *args, **kwargs)
        except Refused as need:
            name = f if isinstance(f, (str, os.PathLike)) else getattr(f, "name", "the file")
            refusal = _REFUSAL.format(name, need, "weights_only=False")
            raise pickle.UnpicklingError(f"Weights only load failed: {refusal}") from None
        finally:
            _call.unsaid = outer

    return load


class _OldFormat:
    """A file with no descriptor, which torch therefore never opens as a tar archive."""

    def __init__(self, file: Any) -> None:
        for name in ("read", "readinto", "readline", "seek", "tell"):
            setattr(self, name, getattr(file, name))


def legacy_load(new: Function) -> Function:
    """For a torch that refuses whatever is no zip file, which it tells by the module's identity."""
    restricted = resolve("torch._weights_only_unpickler")

    @wraps(new)
    def load(f: Any, map_location: Any, pickle_module: Any, **kwargs: Any) -> Any:
        if pickle_module is restricted and getattr(_call, "unsaid", False):
            f, pickle_module = _OldFormat(f), SimpleNamespace(**vars(restricted))
        return new(f, map_location, pickle_module, **kwargs)

    return load


def _lenient(restricted: Any) -> type:
    class Unpickler(restricted.Unpickler):  # type: ignore[misc]
        """torch's subclasses of it have a `find_class` that knows old storages and modules."""

        def __init__(self, file: Any, **options: Any) -> None:
            super().__init__(file, **options)
            self._file, self._options = file, options

        def find_class(self, module: str, name: str) -> Any:
            return pickle.Unpickler(io.BytesIO()).find_class(module, name)

        def load(self) -> Any:
            if not getattr(_call, "unsaid", False):
                return super().load()
            start = self._file.tell()
            if not isinstance(self._file, _OldFormat):
                with suppress(pickle.UnpicklingError):
                    return super().load()
            self._file.seek(start)
            data = _next_pickle(self._file)
            if saved.is_own(data):
                kind = type("Unpickler", (pickle.Unpickler,), {"find_class": self.find_class})
                unrestricted = kind(io.BytesIO(data), **self._options)
                unrestricted.persistent_load = self.persistent_load
                return unrestricted.load()
            from . import plain

            known = {**restricted._get_user_allowed_globals(), **restricted._get_allowed_globals()}
            # These hold offsets into memory, and are safe only with torch's own checks.
            allowed = {n: v for n, v in known.items() if "sparse" not in n and "nested" not in n}
            return plain.load(data, allowed, self._storage, **self._options)

        def _storage(self, key: Any) -> Any:
            if type(key) is not tuple or key[0] not in ("storage", b"storage"):
                raise pickle.UnpicklingError("Only persistent_load of storage is allowed")
            return self.persistent_load(key)

    return Unpickler


class _Unsaid(int):
    """A false allow_pickle that the caller did not give. An .npz file keeps it for its arrays."""


def numpy_load(new: Function) -> Function:
    @wraps(new)
    def load(*args: Any, **kwargs: Any) -> Any:
        if len(args) < 3:
            kwargs.setdefault("allow_pickle", _Unsaid())
        return new(*args, **kwargs)

    return load


def read_array(new: Function) -> Function:
    @wraps(new)
    def read(fp: Any, allow_pickle: Any = False, pickle_kwargs: Any = None, **kwargs: Any) -> Any:
        try:
            return new(fp, allow_pickle, pickle_kwargs, **kwargs)
        except ValueError as error:
            if not isinstance(allow_pickle, _Unsaid) or "allow_pickle=False" not in str(error):
                raise
            refusal = str(error)
        from . import plain

        data, options = _next_pickle(fp), pickle_kwargs or {}  # NumPy stopped after the header
        if saved.is_own(data):
            return pickle.loads(data, **options)
        try:
            return plain.load(data, {"_codecs.encode": str.encode}, None, **options)
        except plain.Refused as need:
            advice = _REFUSAL.format("the file", need, "allow_pickle=True")
            raise ValueError(f"{refusal}: {advice}") from None

    return read


class _AfterHeader(saved.Recording):
    """The pickle of an .npy file follows a header, which is written whole and ends a line."""

    _in_header = True

    def write(self, data: Any) -> Any:
        if not self._in_header:
            return super().write(data)
        self._in_header = not data.endswith(b"\n")
        return self._file.write(data)


def write_array(new: Function) -> Function:
    @wraps(new)
    def write(fp: Any, array: Any, *args: Any, **kwargs: Any) -> None:
        if array.dtype.hasobject:
            recording = _AfterHeader(fp)
            new(recording, array, *args, **kwargs)
            recording.finish()
        else:
            new(fp, array, *args, **kwargs)

    return write
