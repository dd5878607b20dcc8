"""A command's arguments and variables: what the README leaves open is filled."""

import argparse
import ast
import builtins
import glob
import os
import re
import sys
from pathlib import Path
from typing import Any, Callable, List

from ..arguments import STAND_IN, demand_nothing
from ..confinement.patching import replace
from ..own_code import text_of
from . import options, processes, run
from .data import paths

_RESUMES = re.compile(
    r"(auto_)?resume(_(from|path|ckpt|file|checkpoint|model|training))*|ckpt_path"
)
_INPUT = re.compile(r"data|root|(img|image|train|input|source)\w*(dir|path|folder|list|file)")
_PATH = re.compile(r"dir|path|root|folder|file|list|ckpt|checkpoint|weight|resume|out|^data$")
_LAUNCHER = re.compile(r"torch[/\\]distributed|accelerate[/\\]commands")
_CONFIGURATION = re.compile(r"conf|cfg|^opt$|yaml")


def hook() -> None:
    replace(argparse.ArgumentParser, "parse_known_args", _parse_known)
    replace(argparse.ArgumentParser, "parse_args", _parse)
    replace(builtins, "input", _agree)


def _agree(call: Callable[..., Any], question: object = "") -> Any:
    if not re.search(r"(?i)\by(es)? ?(/|or) ?no?\b", str(question)):
        return call(question)
    run.stand_in("arguments", "a yes to its question")
    return "y"


def hook_variables() -> None:
    """A README's command may count on a launcher's variables, or on some that the user sets."""

    def get(call: Callable[..., Any], variables: Any, name: Any) -> Any:
        try:
            return call(variables, name)
        except KeyError:
            caller = next(run.callers())
            if not run.is_own(caller):
                raise
            steps = run.OWN.steps_to(caller.f_code.co_filename, caller.f_lineno)
            if any(isinstance(node, ast.Try) for node, _ in steps):
                raise
        run.stand_in("arguments", f"a value for {name}")
        if _PATH.search(name.lower()):
            return f"{STAND_IN}/{name.lower()}"
        return processes.ONE.get(name, "1" if re.search("SIZE|NTASKS|NUM|PORT", name) else "0")

    if not run.SETTINGS["is_typed"]:
        replace(type(os.environ), "__getitem__", get)


def hook_click_paths(module: Any) -> None:
    def convert(call: Callable[..., Any], kind: Any, value: Any, *args: Any, **named: Any) -> Any:
        if kind.exists and paths.of(value) and not os.path.lexists(value):
            kind.exists = False
            paths.INPUTS.add(paths.of(value))
            run.note("absent", path=paths.of(value))
        return call(kind, value, *args, **named)

    replace(module.Path, "convert", convert)


def _is_concerned() -> bool:
    caller = next((f for f in run.callers() if "argparse" not in f.f_code.co_filename), None)
    return bool(run.own_frame() or (caller and _LAUNCHER.search(caller.f_code.co_filename)))


def _parse(call: Callable[..., Any], parser: Any, *args: Any, **named: Any) -> Any:
    if run.SETTINGS["is_typed"] or not _is_concerned():
        return call(parser, *args, **named)
    values, rest = parser.parse_known_args(*args, **named)
    if rest:
        run.stand_in("refused", f"leaving out {' '.join(rest)}")
    return values


def _parse_known(
    call: Callable[..., Any], parser: Any, args: Any = None, namespace: Any = None, **named: Any
) -> Any:
    if not _is_concerned():
        return call(parser, args, namespace, **named)
    run.settle()
    words = sys.argv[1:] if args is None else args
    if isinstance(words, list) and not run.SETTINGS["is_typed"]:
        args = _without_placeholders(parser, words)
        demanded = demand_nothing(parser)
    else:
        demanded = set()
    values, rest = call(parser, args, namespace, **named)
    for action in parser._actions:
        if run.own_frame() and hasattr(values, action.dest):
            value = getattr(values, action.dest)
            is_made_up = action.dest in demanded and (
                value is action.default or str(value) == STAND_IN
            )
            _fill(action, values, is_made_up)
    options.shrink(vars(values), 0)
    if run.own_frame():
        run.note("reached", stage="arguments")
    return values, rest


def _without_placeholders(parser: Any, words: List[str]) -> List[str]:
    """One that stands for a path stays. For any other, the script's default is better."""
    kept: List[str] = []
    for word, after in zip(words, [*words[1:], "--"]):
        flag = word.partition("=")[0] if word.startswith("-") else "".join(kept[-1:])
        action = parser._option_string_actions.get(flag)
        if word == flag and action and action.nargs is None and after.startswith("--"):
            kept += [word, f"{STAND_IN}/{action.dest}"] if _PATH.search(action.dest) else []
        elif word == flag or not (action and _is_unfit(action, word)):
            kept.append(word)
        elif not word.startswith("-"):
            kept.pop()
    return kept


def _is_unfit(action: Any, word: str) -> bool:
    value = word.partition("=")[2] if word.startswith("-") else word
    if action.choices and action.nargs != 0:
        is_named = action.dest in value.lower() or re.search(r"[/|,]", value)
        return value not in map(str, action.choices) and bool(is_named or STAND_IN in value)
    if action.type in (int, float) and action.nargs is None:
        return bool(re.fullmatch(r".*[A-Z_]{3}.*|[a-z_]{4,}", value)) or STAND_IN in value
    if value.isupper() and value.startswith(action.dest.upper()) and action.default:
        return True  # as --help shows it
    names = f"{action.dest} {word.partition(STAND_IN)[2]}".lower().split()
    return STAND_IN in word and not any(map(_PATH.search, names))


def _compared_with(name: str) -> List[str]:
    """The words that the repo's code expects of an option."""
    texts = " ".join(map(text_of, sorted(run.OWN.loaded())))
    return list(dict.fromkeys(re.findall(rf"""\.{re.escape(name)} ?== ?['"]([\w-]+)""", texts)))


def _configurations(name: str) -> List[str]:
    if not _CONFIGURATION.search(name):
        return []
    with paths.truthfully():
        files = [
            file
            for folder in ("conf*", "cfg*", "options")
            for file in sorted(glob.glob(f"{folder}/**/*.*", recursive=True))
        ]
    files = [file for file in files if re.search(r"\.(ya?ml|json|py|conf|txt)$", file)]
    return sorted(files, key=lambda f: bool(re.search("(?i)__init__|base|default|test", f)))[:4]


def _fill(action: Any, values: Any, is_made_up: bool) -> None:
    name, value = action.dest, getattr(values, action.dest)
    if is_made_up:
        choices = action.choices or _configurations(name) or _compared_with(name)
        if choices:
            value = run.guess(f"option {name}", [c for c in choices if type(c) is str] or [1])
        elif str(value) == STAND_IN:
            value = type(value)(f"{STAND_IN}/{name}")
        run.stand_in("arguments", f"a value for {name}")
    elif value in (None, "") and action.type in (None, str, Path) and _INPUT.search(name.lower()):
        if run.guess(f"unset {name}", [False, True]):
            run.stand_in("arguments", f"a value for {name}")
            value = (action.type or str)(f"{STAND_IN}/{name}")
    elif _RESUMES.fullmatch(name.lower()) and action.type in (None, str, bool):
        run.mark("resumes")
        if run.SETTINGS["resume"]:
            value = True if isinstance(value, bool) else run.SETTINGS["resume"]
    is_path = (
        type(value) is str
        and "/" in value
        and not action.choices
        and not re.search("out|save|log", name.lower())
    )
    if is_path and "://" not in value and not os.path.lexists(value):
        run.note("absent", path=os.path.abspath(value))
        paths.INPUTS.update([os.path.abspath(value)] if _INPUT.search(name.lower()) else [])
    setattr(values, name, value)
