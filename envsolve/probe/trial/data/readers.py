"""The hooks on `open`, and on the functions by which libraries read data."""

import ast
import builtins
import csv
import functools
import io
import json
import os
import pathlib
import pickle
import re
from typing import Any, Callable, Dict, List, Tuple

from ...confinement.patching import AfterImport, replace
from .. import run
from . import arrays, media, paths, records, tables, text

Function = Callable[..., Any]
Maker = Callable[[str, Any], str]  # given the path and the frame that wants it, it returns a file
_BY_SUFFIX: Tuple[Tuple[str, Maker], ...] = (
    (r"(?i)\.(png|jpe?g|bmp|tiff?|webp|gif)$", media.picture),
    (r"(?i)\.(wav|flac|ogg|mp3)$", media.sound),
    (r"(?i)\.(ply|off|obj)$", media.mesh),
    (r"(?i)\.(mp4|avi|mkv|webm|mov)$", media.video),
    (r"(?i)\.(pfm|flo)$", media.field),
    (r"(?i)\.xml$", media.annotation),
)
_OF_FILES: Dict[str, Tuple[Maker, str]] = {
    "PIL.Image": (media.picture, "open"),
    "cv2": (media.picture, "imread"),
    "imageio": (media.picture, "imread"),
    "imageio.v2": (media.picture, "imread"),
    "imageio.v3": (media.picture, "imread"),
    "skimage.io": (media.picture, "imread"),
    "matplotlib.image": (media.picture, "imread"),
    "torchvision.io": (media.picture, "read_image decode_image read_file"),
    "scipy.io.wavfile": (media.sound, "read"),
    "soundfile": (media.sound, "read info"),
    "librosa.core.audio": (media.sound, "load"),
    "torchaudio": (media.sound, "load load_wav info"),
    "open3d": (media.mesh, "io.read_point_cloud io.read_triangle_mesh"),
    "trimesh": (media.mesh, "load load_mesh"),
}
_OF_VIDEOS = {
    "cv2": "VideoCapture",
    "decord": "VideoReader",
    "av": "open",
    "torchvision.io": "read_video",
}
_PATH_WORDS = ("fp", "filename", "file", "fname", "path", "uri", "name", "filepath_or_buffer")
_OF_WEIGHTS = re.compile(r"(?i)pretrain|weights|checkpoint|ckpt")
_CATCHES = re.compile(r"'(Base)?Exception'|(OS|IO|FileNotFound)Error")
_CONFIGURATION = re.compile(r"(?i)(conf|cfg|args|opts?|param)[^/]*$|/(configs?|cfgs?)/")


class _Bytes(io.BytesIO):
    """An absent file of no known format. A reader with a hook says what it holds."""

    invented_path = name = ""


def hook() -> None:
    replace(io, "open", _open)
    builtins.open = io.open
    replace(pathlib.Path, "open", lambda call, self, *args, **named: open(self, *args, **named))  # noqa: SIM115
    replace(json, "load", functools.partial(_value, _json))
    replace(json, "loads", _loads)
    replace(pickle, "load", functools.partial(_value, _pickle))
    replace(csv, "reader", tables.rows)
    replace(csv.DictReader, "__new__", _dict_reader)
    values = {
        "numpy": {"load": _load, "loadtxt": _table, "genfromtxt": _table, "fromfile": _flat},
        "scipy.io": {"loadmat": _archive},
        "scipy.sparse": {"load_npz": _sparse},
        "joblib": {"load": _pickle},
        "pandas": dict.fromkeys(("read_csv", "read_table", "read_parquet", "read_hdf"), _frame),
        "nibabel": {"load": lambda path, frame, *args, **named: media.volume(path, frame)},
    }
    actions = {name: functools.partial(_hook_values, found) for name, found in values.items()}
    AfterImport({name: functools.partial(_hook_files, *how) for name, how in _OF_FILES.items()})
    videos = functools.partial(functools.partial, _hook_files, media.video)
    AfterImport({module: videos(name) for module, name in _OF_VIDEOS.items()})
    AfterImport(dict(actions))
    AfterImport({"zipfile": lambda module: replace(module.ZipFile, "__init__", _zip)})
    AfterImport({"h5py": _hook_hdf5, "numpy": _hook_memmap})


def _hook_files(make: Maker, names: str, module: Any) -> None:
    for dotted in names.split():
        inner, _, name = dotted.rpartition(".")
        replace(getattr(module, inner) if inner else module, name, functools.partial(_file, make))


def _hook_values(makers: Dict[str, Function], module: Any) -> None:
    for name, make in makers.items():
        replace(module, name, functools.partial(_value, make))


def _first(args: Tuple[Any, ...], named: Dict[str, Any]) -> Tuple[Any, ...]:
    """The arguments, with the path first however it was passed."""
    return args or tuple(named.pop(word) for word in _PATH_WORDS if word in named)


def _file(make: Maker, call: Function, *args: Any, **named: Any) -> Any:
    args = _first(args, named)
    frame = paths.wanted(args[0]) if args else None
    if frame:
        return call(make(paths.of(args[0]), frame), *args[1:], **named)
    return call(*map(paths.to_read, args[:1]), *args[1:], **named)


def _value(make: Function, call: Function, *args: Any, **named: Any) -> Any:
    args = _first(args, named)
    frame = paths.wanted(args[0]) if args else None
    if frame:
        return make(paths.of(args[0]), frame, *args[1:], **named)
    return call(*map(paths.to_read, args[:1]), *args[1:], **named)


def _open(call: Function, file: Any, mode: str = "r", *args: Any, **named: Any) -> Any:
    path = paths.of(file)
    if not path or named.get("opener"):
        return call(file, mode, *args, **named)
    if set(mode) & set("wax"):
        target = paths.to_write(path)
        return call(file if target == path else target, mode, *args, **named)
    frame = paths.wanted(file)
    if not frame:
        return call(paths.to_read(file), mode, *args, **named)
    run.note("absent", path=path)
    may_lack = any(map(_goes_on_without, paths.steps(frame)))
    is_data = paths.is_invented(path) or paths.NAME.search(os.path.basename(path))
    is_likely = bool(is_data or not may_lack) and not _CONFIGURATION.search(path)
    if not run.guess(f"open {run.site(frame)}", [is_likely, not is_likely]):
        return call(file, mode, *args, **named)
    for suffix, make in _BY_SUFFIX:
        if re.search(suffix, path):
            return call(make(path, frame), mode, *args, **named)
    if "b" not in mode:
        return text.Absent(path, frame)
    paths.invent(path, "")
    run.stand_in("data", "")
    found = _Bytes()
    found.invented_path = found.name = path
    return found


def _goes_on_without(node: ast.stmt) -> bool:
    """Whether it is a `try` that would catch the file's absence, and not raise again."""
    return any(
        not (handler.type and not _CATCHES.search(ast.dump(handler.type)))
        and not re.search(r"Raise\(|'exit'", ast.dump(handler))
        for handler in getattr(node, "handlers", ())
    )


def _zip(call: Function, self: Any, file: Any, mode: str = "r", *args: Any, **named: Any) -> None:
    path, is_own = paths.of(file), run.is_own(next(run.callers()))
    if is_own and mode == "r" and path.endswith(".zip") and not os.path.lexists(path):
        file = media.archive(path)
    call(self, file, mode, *args, **named)


def _json(path: str, frame: Any, *args: Any, **named: Any) -> Any:
    caller = next(run.callers())
    near = paths.function(caller)
    is_named = re.search(r"coco(tools|api|eval)?(?![a-z])", caller.f_code.co_filename.lower())
    if is_named or ("annotations" in near and "images" in near):
        paths.invent(path, "COCO annotations")
        return records.coco(path)
    paths.invent(path, "records")
    return records.whole(frame, path, [])


def _loads(call: Function, s: Any, *args: Any, **named: Any) -> Any:
    frame = run.own_frame() if isinstance(s, text.Line) else None
    if frame and isinstance(s, text.Text):
        return _json(s.invented_path, frame)
    if frame:
        return records.value("record", f"{run.site(frame)}[]", "lines.json", s.number)
    return call(s, *args, **named)


def _dict_reader(call: Function, kind: Any, *args: Any, **named: Any) -> Any:
    is_absent = args and isinstance(args[0], text.Absent)
    return tables.rows(kind, args[0]) if is_absent else call(kind)


def _pickle(path: str, frame: Any, *args: Any, **named: Any) -> Any:
    paths.invent(path, "records")
    return records.whole(frame, path, [])


def _sparse(path: str, frame: Any) -> Any:
    paths.invent(path, "arrays")
    return arrays.sparse().tocsr()


def _archive(path: str, frame: Any, *args: Any, **named: Any) -> Any:
    paths.invent(path, "arrays")
    return records.value("record", run.site(frame), path, paths.index(path), records.Arrays)


def _load(path: str, frame: Any, *args: Any, **named: Any) -> Any:
    if _OF_WEIGHTS.search(f"{paths.shown(path)} {paths.statement(frame)}"):
        run.mark("invented weights")
    if path.endswith(".npz"):
        return _archive(path, frame)
    paths.invent(path, "arrays")
    if ".item()" in paths.statement(frame):
        holder = arrays.numpy().empty((), object)
        holder[()] = records.value("record", run.site(frame), path, paths.index(path))
        return holder
    return records.whole(frame, path, ["array"])


def _table(path: str, frame: Any, *args: Any, **named: Any) -> Any:
    paths.invent(path, "arrays")
    kind = arrays.numpy().dtype(named.get("dtype") or (args[0] if args else float))
    if kind.kind in "USO":
        return arrays.numpy().array([text.name(n) for n in range(paths.count())])
    if "label" in path and paths.NAME.search(path) and kind.kind == "f":  # as YOLO has them
        return arrays.numpy().array([[0, 0.5, 0.5, 0.4, 0.4]] * 2, kind)
    return arrays.invented("", run.site(frame), path, is_table=True).astype(kind)


def _flat(path: str, frame: Any, dtype: Any = float, *args: Any, **named: Any) -> Any:
    """Its length is a multiple of every likely width."""
    if re.search(_BY_SUFFIX[0][0], path):
        return arrays.numpy().fromfile(media.picture(path, frame), dtype)
    paths.invent(path, "arrays")
    values = arrays.random(paths.index(path)).rand(420 * 200)
    return (values * 20 if arrays.numpy().dtype(dtype).kind in "iu" else values).astype(dtype)


def _frame(path: str, frame: Any, *args: Any, **named: Any) -> Any:
    return tables.frame_for(path, frame, named)


def _hook_memmap(numpy: Any) -> None:
    def new(call: Function, kind: Any, filename: Any, *args: Any, **named: Any) -> Any:
        frame = paths.wanted(filename) if named.get("mode", "r+") in ("r", "r+", "c") else None
        if not frame:
            return call(kind, filename, *args, **named)
        values = _flat(paths.of(filename), frame, named.get("dtype", args[0] if args else "uint8"))
        return numpy.resize(values, named.get("shape") or len(values))

    replace(numpy.memmap, "__new__", new)


def _hook_hdf5(h5py: Any) -> None:
    def new(kind: Any, *args: Any, **named: Any) -> Any:
        given: List[Any] = [*_first(args, named), named.get("mode") or "r"]
        frame = paths.wanted(given[0]) if given[1:2] in (["r"], ["r+"]) else None
        return _archive(paths.of(given[0]), frame) if frame else object.__new__(kind)

    h5py.File.__new__ = new
    os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")
