"""`python examples.py` prints, as JSON, calls that this release of torch holds itself to: the
examples in its docstrings, and the table of methods that its own tests go through."""

import ast
import doctest
import json

import torch

MODULES = (torch, torch.Tensor, torch.nn, torch.nn.functional, torch.nn.init, torch.nn.utils.rnn)


def documented():
    """Each expression of an example, after the statements before it."""
    for value in (getattr(module, name, None) for module in MODULES for name in dir(module)):
        try:
            examples, before = doctest.DocTestParser().get_examples(value.__doc__), []
            for example in examples:
                for statement in ast.parse(example.source).body[:1]:
                    names = [n.id for n in getattr(statement, "targets", ()) if hasattr(n, "id")]
                    if isinstance(statement, ast.Expr):
                        yield "".join(before) + example.source.strip()
                    before.append(example.source)
                    if "output" in names or "loss" in names:
                        yield "".join(before) + names[0]
        except (AttributeError, SyntaxError, TypeError, ValueError):
            continue


def spelt(value):
    if type(value) is tuple and all(isinstance(size, int) for size in value):
        return f"torch.randn({value})"
    if torch.is_tensor(value):
        return f"torch.tensor({value.tolist()}, dtype={value.dtype})"
    return repr(tuple(value) if isinstance(value, tuple) else value)


def tested():
    try:
        from torch.testing._internal.common_methods_invocations import method_tests
    except ImportError:  # wheels have it from 1.5 on
        return
    for name, first, others, *_ in method_tests():
        if isinstance(others, tuple):
            for function in ("x", "x.mul(9).long()", "x.gt(0)"):
                given = ", ".join(map(spelt, others))
                yield f"x = {spelt(first)}\n{function}.{name}({given})"


def parses(case):
    try:
        return "import *" not in case and bool(ast.parse(case))
    except SyntaxError:
        return False


if __name__ == "__main__":
    print(json.dumps(sorted(set(filter(parses, (*documented(), *tested()))))))
