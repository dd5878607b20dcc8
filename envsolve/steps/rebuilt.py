"""Loads this environment's build of a module in place of an older one that the repo carries.

Written by envsolve, which copies it into site-packages where a build needs it.
"""

import json
import os
import zlib
from importlib.machinery import ExtensionFileLoader
from typing import Any


def redirect(record: str) -> None:
    with open(record, encoding="utf-8") as file:
        rebuilt = json.load(file)["rebuilt"]
    create = ExtensionFileLoader.create_module

    def create_module(loader: Any, spec: Any) -> Any:
        checksum, new = rebuilt.get(os.path.realpath(spec.origin), (None, ""))
        if new:
            with open(spec.origin, "rb") as old:  # unless the user has built it again by hand
                spec.origin = new if zlib.crc32(old.read()) == checksum else spec.origin
        return create(loader, spec)

    ExtensionFileLoader.create_module = create_module  # type: ignore[method-assign, assignment]
