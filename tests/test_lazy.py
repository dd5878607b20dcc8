import importlib
import pkgutil

from envsolve import scanning
from envsolve.model import lazy


def test_every_pattern_compiles():
    modules = pkgutil.walk_packages(scanning.__path__, "envsolve.scanning.")
    values = (value for m in modules for value in vars(importlib.import_module(m.name)).values())
    patterns = [value for value in values if isinstance(value, type(lazy.compile("")))]
    assert len(patterns) > 100
    assert all(pattern.groups >= 0 for pattern in patterns)
