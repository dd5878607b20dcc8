"""`python signatures.py MODULE...` prints the arguments of what those modules offer, as JSON."""

import importlib
import inspect
import json
import re
import sys


def arguments(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [
        [p.name, "" if p.default is p.empty else re.sub(r" at 0x\w+", "", repr(p.default))]
        for p in parameters
    ]


def members(name):
    try:
        module = importlib.import_module(name)
    except ImportError:
        return
    for member, value in list(vars(module).items()):
        if member[0] != "_" and callable(value):
            yield f"{name}.{member}", value
            for method, function in list(vars(value).items()) if inspect.isclass(value) else ():
                if method[0] != "_" and inspect.isfunction(function):
                    yield f"{name}.{member}.{method}", function


if __name__ == "__main__":
    found = {name: arguments(value) for module in sys.argv[1:] for name, value in members(module)}
    print(json.dumps({name: value for name, value in found.items() if value is not None}))
