"""Loads this environment's build of a module in place of an older one that the repo carries.

Written by envsolve, which copies it into site-packages where a build needs it.
"""

import contextlib
import os
import zlib
from importlib.machinery import ExtensionFileLoader
from typing import Any, Dict, Tuple


def redirect(rebuilt: Dict[str, Tuple[int, str]]) -> None:
    """For each of the repo's modules, `rebuilt` has its CRC and the place of the new one."""

    def newer(path: Any) -> Any:
        crc, new = rebuilt.get(os.path.realpath(path) if path else "", (None, ""))
        if new:
            with open(path, "rb") as old:  # unless the user has built it again by hand
                return new if zlib.crc32(old.read()) == crc else path
        return path

    create = ExtensionFileLoader.create_module

    def create_module(loader: Any, spec: Any) -> Any:
        spec.origin = newer(spec.origin)
        return create(loader, spec)

    ExtensionFileLoader.create_module = create_module  # type: ignore[method-assign, assignment]
    with contextlib.suppress(ImportError):  # torch.ops.load_library goes by way of ctypes
        import ctypes

        load: Any = ctypes.CDLL.__init__
        ctypes.CDLL.__init__ = lambda library, name, *more, **named: load(  # type: ignore[method-assign]
            library, newer(name), *more, **named
        )
