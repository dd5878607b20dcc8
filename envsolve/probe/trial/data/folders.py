"""Whether a path exists, and what a folder holds, where the data is absent."""

import ast
import functools
import glob
import os
import pathlib
import re
import types
from os.path import isdir, lexists
from typing import Any, Callable, List, Optional

from ...confinement.patching import replace
from ...own_code import text_of
from .. import run
from . import paths

Function = Callable[..., Any]
_SUFFIXES = "png|jpe?g|JPE?G|PNG|bmp|tiff?|wav|flac|np[yz]|h5|hdf5|mat|txt|xml|json|csv|pkl|bin|ply"
_SUFFIXES += r"|off|obj|pts|xyz|pcd|nii(?:\.gz)?|pfm|flo|ppm|pt|mp4|avi"
_WRITTEN = re.compile(rf"""\.({_SUFFIXES})['"]|['"](png|jpe?g|wav|npy)['"]""")
_OF_ITEMS = re.compile(r"(?i)\.(png|jpe?g|bmp|tiff?|wav|flac|xml|ply|off|obj|ppm|pfm|flo)$")
_BY_READER = (
    ("librosa|torchaudio|wavfile|soundfile", ".wav"),
    (r"Image\.open|imread", ".png"),
    (r"h5py\.File", ".h5"),
    (r"np\.load\(", ".npy"),
    ("loadmat", ".mat"),
    ("VideoCapture|VideoReader|read_video", ".mp4"),
)
_OUTPUT = re.compile(
    r"(?i)ckpt|checkpoint|snapshot|\.pth|weights|resume|(^|[^a-z])(logs?|out|outputs?|results?|exps?"
    r"|experiments?|saved?|runs|cache)([^a-z]|$)"
)
_GIVES_UP = re.compile(r"(?i)Raise\(|Assert\(|exit|download|wget|curl|'error'|unzip|extract")
_MAGIC = re.compile(r"[*?[]")


def hook() -> None:
    for name, kind in (("exists", None), ("isfile", False), ("isdir", True)):
        replace(os.path, name, functools.partial(_exists, kind))
        replace(pathlib.Path, name.replace("is", "is_", name != "exists"), _of_path(kind))
    replace(os.path, "getsize", lambda call, path: 1 << 16 if paths.wanted(path) else call(path))
    replace(os, "listdir", _listdir)
    replace(os, "scandir", _scandir)
    replace(os, "walk", _walk)
    replace(os, "mkdir", _mkdir)
    for name in ("symlink", "rename", "replace"):
        replace(os, name, _moved)
    replace(glob, "glob", _glob)
    replace(glob, "iglob", lambda call, *args, **named: iter(_glob(call, *args, **named)))
    replace(pathlib.Path, "mkdir", _mkdir_of_path)
    replace(pathlib.Path, "iterdir", lambda call, self: iter([self / n for n in os.listdir(self)]))
    replace(pathlib.Path, "glob", _glob_of_path)
    replace(pathlib.Path, "rglob", _glob_of_path)


def _of_path(kind: Optional[bool]) -> Function:
    return lambda call, self, **named: _exists(kind, functools.partial(call, **named), self)


def _mkdir(call: Function, path: Any, *args: Any, **named: Any) -> None:
    full = paths.of(path)
    if full and named.get("dir_fd") is None and not full.startswith(run.SETTINGS["aside"]):
        path = paths.to_write(full, is_file=False)
        if path != full and isdir(path):
            return
    call(path, *args, **named)


def _moved(call: Function, src: Any, dst: Any, *args: Any, **named: Any) -> None:
    """Both ends may lie in a folder that is written aside."""
    folder = os.path.dirname(paths.of(dst))
    if folder and not lexists(folder) and run.own_frame():
        src, dst = paths.to_read(src), paths.to_write(paths.of(dst))
    call(src, dst, *args, **named)


def _mkdir_of_path(call: Function, self: Any, *args: Any, **named: Any) -> None:
    if not lexists(self):
        os.makedirs(self, exist_ok=True)
    else:
        call(self, *args, **named)


def _exists(is_folder: Optional[bool], call: Function, value: Any) -> bool:
    path = paths.of(value)
    if call(value) or not path or lexists(path):
        return bool(call(value))
    if paths.to_read(path) != path:
        return is_folder in (None, isdir(paths.to_read(path)))
    frame = paths.asker(path)
    if not frame:
        return False
    name = os.path.basename(path)
    if is_folder and re.search(rf"\.({_SUFFIXES})$", name):
        return False
    is_inside, caller = paths.is_invented(path), next(run.callers())
    if is_folder is not None and is_inside and paths.NAME.search(name):
        if is_folder == ("." in name):
            return False
        if re.fullmatch(r"\d+(\.\w+)?", name):
            return True
    otherwise = _if_absent(caller)
    is_needed = bool(_GIVES_UP.search(otherwise))
    if not is_needed and re.search("mkdir|makedirs", otherwise + caller.f_code.co_name):
        return False
    is_needed = is_needed or path in paths.INPUTS
    run.note("absent", path=path)
    if not (is_needed or is_inside or run.is_own(caller)):
        return False
    is_item = _OF_ITEMS.search(name) or paths.NAME.search(name) or "." not in name
    is_likely = is_needed or bool(is_inside and is_item and not _OUTPUT.search(name))
    if not run.guess(f"exists {run.site(frame)} {caller.f_lineno}", [is_likely, not is_likely]):
        return False
    paths.invent(path, "")
    run.stand_in("data", "")
    return True


def _if_absent(frame: types.FrameType) -> str:
    """What the code that asks would do, as a dump of its statements."""
    node = next(reversed(paths.steps(frame)), None)
    if not isinstance(node, (ast.Assert, ast.If)):
        return ""
    tests = node.test.values if isinstance(node.test, ast.BoolOp) else [node.test]
    asking = [
        ast.dump(test) for test in tests if re.search("exists|is_?(dir|file)", ast.dump(test))
    ]
    is_negated = any(re.search(r"op=Not\(|value=False", test) for test in asking)
    if isinstance(node, ast.Assert):
        return "" if is_negated else "Assert("
    return " ".join(map(ast.dump, node.body if is_negated else node.orelse))


def _form(frame: types.FrameType, folder: str, depth: int, *, is_likely: bool) -> Optional[str]:
    """The suffix of the entries; `/` for folders, and None to leave it as it is."""
    caller = next(run.callers())
    near = paths.function(caller) if "-packages" in caller.f_code.co_filename else ""
    near += paths.function(frame)
    whole = text_of(frame.f_code.co_filename)
    forms = [f".{a or b}" for a, b in _WRITTEN.findall(near)][:2]
    forms += [suffix for words, suffix in _BY_READER if re.search(words, whole)][:2]
    forms += [*(f".{a or b}" for a, b in _WRITTEN.findall(whole)[:3]), ".png", ".jpg"]
    if "torchvision" in caller.f_code.co_filename:
        forms.insert(0, ".jpg")
    lists_again = len(re.findall(r"listdir|glob\(|iterdir|scandir|walk\(", near)) > 1
    asks = re.search(r"is_?dir\(", "".join(near.splitlines()[:4]))
    is_classes = "class" in caller.f_code.co_name or re.search(r"(?i)class|categ|scene", near[:80])
    is_top = not depth and (is_classes or (asks and lists_again))
    forms.insert(0 if is_top else 1, "/")
    options: List[Optional[str]] = list(dict.fromkeys(forms if depth < 4 else [".png"]))
    words = f"{paths.shown(folder)} {paths.statement(frame)}"
    is_output = _OUTPUT.search(words) and not paths.is_invented(folder) and "data" not in words
    options.insert(len(options) if is_likely and not is_output else 0, None)
    run.note("absent", path=folder)
    form: Optional[str] = run.guess(f"list {run.site(frame)} {caller.f_lineno} {depth}", options)
    return form


def _names(form: str, depth: int) -> List[str]:
    if form == "/":
        return paths.names()[: run.guess("folders", [2, 10])]
    return paths.names(form)[: max(4, paths.count() >> depth)]


def _entries(value: Any) -> Optional[List[str]]:
    folder = paths.of(value)
    frame = paths.asker(folder) if folder and paths.is_empty(folder) else None
    if not frame or (os.path.splitext(folder)[1] and lexists(folder) and not isdir(folder)):
        return None
    depth = len(paths.NAME.findall(folder))
    form = _form(frame, folder, depth, is_likely=not run.has_noted("made", folder))
    if form is None:
        return None
    paths.invent(os.path.join(folder, "000000"), "")
    run.stand_in("data", "")
    return _names(form, depth)


def _listdir(call: Function, path: Any = ".") -> Any:
    return _entries(path) or call(paths.to_read(path))


class _Entry:
    def __init__(self, folder: Any, name: str) -> None:
        self.name, self.path = name, os.path.join(folder, name)

    def __fspath__(self) -> Any:
        return self.path

    def is_dir(self, **named: Any) -> bool:
        return "." not in self.name

    def is_file(self, **named: Any) -> bool:
        return "." in self.name

    def stat(self, **named: Any) -> os.stat_result:
        return os.stat(os.path.dirname(__file__) if self.is_dir() else __file__)

    def is_symlink(self) -> bool:
        return False


class _Entries:
    def __init__(self, entries: List[_Entry]) -> None:
        self._rest = iter(entries)

    def __enter__(self) -> "_Entries":
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    def __next__(self) -> _Entry:
        return next(self._rest)

    __iter__, close = __enter__, __exit__


def _scandir(call: Function, path: Any = ".") -> Any:
    """`glob` and `shutil` get the truth."""
    file = next(run.callers()).f_code.co_filename
    names = _entries(path) if run.OWN.holds(file) or "-packages" in file else None
    return _Entries([_Entry(path, name) for name in names]) if names else call(path)


def _walk(call: Function, top: Any, *args: Any, **named: Any) -> Any:
    names = _entries(top)
    if not names:
        return iter(call(top, *args, **named))
    folders = [name for name in names if "." not in name]
    found = [(os.fspath(top), folders, [name for name in names if "." in name])]
    for name in folders:
        found += _walk(call, os.path.join(top, name))
    return iter(found)


def _glob(call: Function, pathname: Any, *args: Any, **named: Any) -> List[Any]:
    return list(call(pathname, *args, **named)) or _matches(os.fsdecode(pathname))


def _glob_of_path(call: Function, self: Any, pattern: str, **named: Any) -> Any:
    found = list(call(self, pattern, **named))
    return iter(found or map(type(self), _matches(os.path.join(self, pattern))))


def _matches(pattern: str) -> List[str]:
    """Invent nothing beside real data, which the script may search with several patterns."""
    fixed = paths.of(os.path.dirname(_MAGIC.split(pattern)[0]) or ".")
    frame = paths.asker(paths.of(pattern))
    if not frame:
        return []
    is_likely = paths.is_empty(fixed) and not run.has_noted("made", fixed)
    depth = len(paths.NAME.findall(pattern))
    *folders, last = pattern.split("/")
    suffix = "" if last.endswith(("*", "?")) else os.path.splitext(last)[1]
    if suffix or not last:
        run.note("absent", path=fixed)
        is_likely = is_likely and bool(not last or re.search(rf"(?i)\.({_SUFFIXES}|\[.*)$", last))
        is_likely = is_likely and not (
            _OUTPUT.search(last) or (suffix == ".pt" and _OUTPUT.search(pattern))
        )
        form = "" if run.guess(f"glob {run.site(frame)}", [is_likely, not is_likely]) else None
    else:
        form = _form(frame, fixed, depth, is_likely=is_likely)
    if form is None:
        return []
    paths.invent(os.path.join(fixed, "000000"), "")
    run.stand_in("data", "")
    found = [""]
    for part in folders:
        names = _names("/", 0)[: 1 if part == "**" else 2] if _MAGIC.search(part) else [""]
        found = [f"{start}{_filled(part, name)}/" for start in found for name in names]
    if not _MAGIC.search(last):
        return [start + last for start in found]
    stem, ending = re.sub(r"\.\*$", "", last), form.strip("/")
    names = _names("/" if form == "/" else "", depth + (len(found) > 1))
    names = names[:2] if suffix in (".h5", ".hdf5", ".csv") and not depth else names
    names = names[:1] if paths.NAME.search(stem) or not _MAGIC.search(stem) else names
    return [start + _filled(stem, name) + ending for start in found for name in names]


def _filled(part: str, name: str) -> str:
    part = re.sub(r"\[(.)[^]]*\]", r"\1", part)
    part = re.sub(r"\?+", lambda found: name[-len(found[0]) :].zfill(len(found[0])), part)
    return re.sub(r"\*+", name, part, count=1).replace("*", "")
