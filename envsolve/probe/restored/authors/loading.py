"""Compiling the authors' files with their eras, however Python comes to run them.

The code is cached in the environment. The repo's __pycache__ never holds it, as another
environment may read that.
"""

import builtins
import marshal
import os
import sys
from importlib.machinery import SourceFileLoader
from zlib import crc32

from . import eras, patches
from .scripts import run_scripts_from

TYPE_CHECKING = False  # this is imported as Python starts
if TYPE_CHECKING:
    from typing import Any, List

_CACHE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "__pycache__")
_ONLY_AST = 0x400
_WRITING_BYTECODE = ("importlib._bootstrap", "_frozen_importlib", "_pytest.")
_compile, _get_code = builtins.compile, SourceFileLoader.get_code


def start(rows: "List[Any]", keys: "List[List[str]]") -> "List[Any]":
    """Return the table, with what TorchScript needs: it compiles the source by itself."""
    eras.start(rows, keys)
    setattr(SourceFileLoader, "get_code", get_code)  # noqa: B010
    setattr(builtins, "compile", compile)  # noqa: B010
    run_scripts_from(_code_of)
    compiling = (
        ("torch", "_C._jit_script_compile"),
        ("torch.jit._recursive", "create_script_module_impl"),
    )
    target = ".authors.scripting.restoring"
    return rows + [[module, "call", (False, []), {n: target}, {}, False] for module, n in compiling]


def get_code(loader: "Any", fullname: str) -> "Any":
    """For `import` and `python -m`."""
    return _code_of(loader.get_filename(fullname)) or _get_code(loader, fullname)


def compile(source: "Any", filename: "Any", mode: str, *args: "Any", **kwargs: "Any") -> "Any":
    """For runpy, debuggers, profilers and the workers that multiprocessing spawns."""
    options = dict(zip(("flags", "dont_inherit", "optimize"), args), **kwargs)
    caller = sys._getframe(1)
    if not options.get("dont_inherit") and caller.f_code.co_flags & _FUTURE_ANNOTATIONS:
        options["flags"] = options.get("flags", 0) | _FUTURE_ANNOTATIONS
    is_run = mode == "exec" and not options.get("flags", 0) & _ONLY_AST
    if is_run and not str(caller.f_globals.get("__name__")).startswith(_WRITING_BYTECODE):
        text = source.encode(errors="replace") if isinstance(source, str) else source
        if isinstance(text, bytes) and patches.may_apply(os.fsdecode(filename)):
            patched = patches.applied(os.fsdecode(filename), text)
            source, text = (source, text) if patched is text else (patched, patched)
        found = eras.AUTHORS.eras(os.fsdecode(filename), text if isinstance(text, bytes) else None)
        if any(found):
            source = _rewritten(source, filename, found) or source
    return _compile(source, filename, mode, **options)


_FUTURE_ANNOTATIONS = 0x1000000 if sys.version_info >= (3, 8) else 0x100000


def _rewritten(source: "Any", path: str, found: bytes) -> "Any":
    """The syntax tree, if any line needs a change."""
    from .rewriting import rewrite

    try:
        tree = _compile(source, path, "exec", _ONLY_AST, True)
    except (SyntaxError, ValueError):
        return None  # Python says so itself
    return tree if rewrite(tree, found) else None


def _code_of(path: str) -> "Any":
    """The rewritten code of a file, or None where Python's own will do."""
    found = eras.AUTHORS.eras(path)
    if not (any(found) or patches.may_apply(path)):
        return None
    with open(path, "rb") as file:
        written = file.read()
    source = patches.applied(path, written)
    if source is not written:
        found = eras.AUTHORS.eras(path, source)
    key = (path, source, found, sys.flags.optimize)
    cached = os.path.join(_CACHE, f"{crc32(os.fsencode(path)):08x}.{sys.implementation.cache_tag}")
    try:
        with open(cached, "rb") as file:
            stored, code = marshal.loads(file.read())
        if stored == key:
            return code
    except (OSError, EOFError, ValueError, TypeError):
        pass
    tree = (any(found) and _rewritten(source, path, found)) or (source is not written and source)
    code = tree and _compile(tree, path, "exec", dont_inherit=True)
    try:
        with open(f"{cached}.{os.getpid()}", "wb") as draft:
            draft.write(marshal.dumps((key, code)))
        os.replace(draft.name, cached)
    except OSError:
        pass  # the environment is read-only
    return code
