"""Giving MSVC what a build script asks of gcc. `rules` are the `keywords` in linux_only.toml."""

import functools
import inspect
import os
import re
from typing import Any, Callable, Dict, Iterable, List

Function = Callable[..., Any]
_TO_HOST = ("-Xcompiler", "--compiler-options")


def for_msvc(words: Iterable[str], rules: Dict[str, str]) -> List[str]:
    fitted = []
    for word in words:
        matches = ((re.fullmatch(old, word), new) for old, new in rules.items())
        fitted.append(next((match.expand(new) for match, new in matches if match), word))
    return list(filter(None, fitted))


def for_nvcc(words: Iterable[str], rules: Dict[str, str]) -> List[str]:
    """Only what nvcc hands on is changed."""
    fitted, rest = [], iter(words)
    for word in rest:
        option, _, value = word.partition("=")
        if option in _TO_HOST:
            value = value or next(rest, "")
            given = re.split("[, ]", value.strip("'\""))
            handed = for_msvc(given, rules)
            fitted += [option, value if handed == given else ",".join(handed)] if handed else []
        else:
            fitted.append(word)
    return fitted


def in_setuptools(new: Function, **rules: str) -> Function:
    @functools.wraps(new)
    def run_commands(distribution: Any) -> Any:
        for extension in distribution.ext_modules or ():
            given = extension.extra_compile_args
            if isinstance(given, dict):
                for tool, words in given.items():
                    given[tool] = (for_nvcc if tool == "nvcc" else for_msvc)(words, rules)
            else:
                extension.extra_compile_args = for_msvc(given, rules)
            extension.extra_link_args = for_msvc(extension.extra_link_args, rules)
            extension.libraries = [n for n in extension.libraries if for_msvc([f"-l{n}"], rules)]
            extension.runtime_library_dirs = []  # setuptools refuses them for MSVC
        return new(distribution)

    return run_commands


def in_jit(new: Function, **rules: str) -> Function:
    @functools.wraps(new)
    def jit_compile(*args: Any, **named: Any) -> Any:
        bound = inspect.signature(new).bind(*args, **named)
        given = bound.arguments
        for name in ("extra_cflags", "extra_ldflags"):
            given[name] = for_msvc(given[name] or (), rules)
        given["extra_cuda_cflags"] = for_nvcc(given["extra_cuda_cflags"] or (), rules)
        if "DISTUTILS_USE_SDK" in os.environ:  # else nvcc enters Visual Studio again, its own way
            given["extra_cuda_cflags"].append("--use-local-env")
        return new(*bound.args, **bound.kwargs)

    return jit_compile
