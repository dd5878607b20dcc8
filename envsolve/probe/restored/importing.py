"""Python's module imp, on top of importlib."""

import importlib.machinery as machinery
import importlib.util
import os
import sys
import tokenize
from typing import Any, List, Optional, Tuple

PY_SOURCE, PY_COMPILED, C_EXTENSION, PKG_DIRECTORY, C_BUILTIN, PY_FROZEN = 1, 2, 3, 5, 6, 7
reload, new_module = importlib.reload, type(sys)
Description = Tuple[str, str, int]


def get_suffixes() -> List[Description]:
    return [
        *((suffix, "rb", C_EXTENSION) for suffix in machinery.EXTENSION_SUFFIXES),
        *((suffix, "r", PY_SOURCE) for suffix in machinery.SOURCE_SUFFIXES),
        *((suffix, "rb", PY_COMPILED) for suffix in machinery.BYTECODE_SUFFIXES),
    ]


def find_module(name: str, path: Optional[List[str]] = None) -> Tuple[Any, Any, Description]:
    if path is None and name in sys.builtin_module_names:
        return None, None, ("", "", C_BUILTIN)
    for folder in sys.path if path is None else path:
        stem = os.path.join(folder, name)
        if any(os.path.isfile(os.path.join(stem, f"__init__.{end}")) for end in ("py", "pyc")):
            return None, stem, ("", "", PKG_DIRECTORY)
        for suffix, mode, kind in get_suffixes():
            if os.path.isfile(stem + suffix):
                file = tokenize.open(stem + suffix) if mode == "r" else open(stem + suffix, "rb")  # noqa: SIM115
                return file, stem + suffix, (suffix, mode, kind)
    raise ImportError(f"No module named {name!r}", name=name)


def _load(loader: Any, again: bool = True) -> Any:
    """A module that is there already runs again, in its own namespace."""
    spec: Any = importlib.util.spec_from_file_location(loader.name, loader.path, loader=loader)
    earlier = sys.modules.get(loader.name) if again else None
    made = importlib.util.module_from_spec(spec)
    if earlier:
        vars(earlier).update(vars(made))
    module = sys.modules[loader.name] = earlier or made
    try:
        loader.exec_module(module)
    except BaseException:
        if not earlier:
            del sys.modules[loader.name]
        raise
    return sys.modules[loader.name]


def load_source(name: str, pathname: str, file: Any = None) -> Any:
    return _load(machinery.SourceFileLoader(name, os.fspath(pathname)))


def load_compiled(name: str, pathname: str, file: Any = None) -> Any:
    return _load(machinery.SourcelessFileLoader(name, pathname))


def load_dynamic(name: str, path: str, file: Any = None) -> Any:
    return _load(machinery.ExtensionFileLoader(name, path), again=False)


def load_package(name: str, path: str) -> Any:
    return load_module(name, *find_module("__init__", [path]))


def load_module(name: str, file: Any, filename: str, details: Description) -> Any:
    if details[2] == PKG_DIRECTORY:
        return load_package(name, filename)
    load = {PY_SOURCE: load_source, PY_COMPILED: load_compiled, C_EXTENSION: load_dynamic}
    return load[details[2]](name, filename) if details[2] in load else __import__(name)
