"""The script's options: placeholders are filled, and the job is made small."""

import argparse
import ast
import os
import re
import sys
from pathlib import Path
from typing import Any, Callable, List

from ..arguments import STAND_IN, demand_nothing
from ..confinement.patching import replace
from ..own_code import text_of
from . import processes, run

_BATCH = re.compile(
    r"(?!n_|num_?batch).*(batch_?size|bsz|(^|_)(bs|batch)$|_per_(gpu|batch)$)|n(um)?_(rand|rays)$"
)
_ACCUMULATES = re.compile(r"accum|update_freq")
_PROCESSES = re.compile(
    r"world_size|nproc(s|_per_node)?|n(um)?_?(gpu|node|machine|device)s?(_per_node)?|nodes"
)
_GPUS = re.compile(r"(visible_|cuda_)?(gpu|device|cuda)s?(_?(id|idx|index|list)s?)?")
_SAVES = re.compile(
    r"(?!.*(im(g|age)|sample|vis)).*(save|checkpoint|ckpt|snapshot).*"
    r"(freq|every|interval|period|step|iter)"
)
_EVALUATES = re.compile(r"(num_)?(eval|val|test)_(iters|episodes|batches)$|num_eval_ep")
# A wait before learning, and the length of a sampling, which are not part of a step.
_WAITS = re.compile(
    r"learning_starts|start_(time)?steps|\w*steps_before_\w+|(num_)?(seed|init|random)_(steps|frames)"
    r"|(num_)?(sampling|sample|inference|ddim)_(time)?steps"
)
_CROP = re.compile(r"(train_)?(crop|patch|gt)_?size|train_ps")
_PICTURE = re.compile(r"(im|img|image|train)_?size|resolution")
_RESUMES = re.compile(
    r"(auto_)?resume(_(from|path|ckpt|file|checkpoint|model|training))*|ckpt_path"
)
_HALF = re.compile(r"(use_)?(fp16|bf16|tf32)")
_COMPILES = re.compile(r"(use_|torch_)?compile(_model)?")
_INPUT = re.compile(r"data|root|(img|image|train|input|source)\w*(dir|path|folder|list|file)")
_PATH = re.compile(r"dir|path|root|folder|file|list|ckpt|checkpoint|weight|resume|out|^data$")
_LAUNCHER = re.compile(r"torch[/\\]distributed|accelerate[/\\]commands")
_SHORT_WAIT = 10
_LARGEST_TABLE = 300  # a larger one is data


def hook() -> None:
    replace(argparse.ArgumentParser, "parse_known_args", _parse_known)
    replace(argparse.ArgumentParser, "parse_args", _parse)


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


def hook_click(module: Any) -> None:
    def invoke(call: Callable[..., Any], command: Any, context: Any) -> Any:
        if run.own_frame():
            run.note("reached", stage="arguments")
            _shrink(context.params, 0)
        return call(command, context)

    replace(module.Command, "invoke", invoke)


def hook_absl(module: Any) -> None:
    def parse(call: Callable[..., Any], flags: Any, *args: Any, **named: Any) -> Any:
        rest = call(flags, *args, **named)
        if run.own_frame():
            run.note("reached", stage="arguments")
            for name in filter(lambda name: type(flags[name].value) is int, flags):
                flags[name].value = run.OPTIONS[name] = _small(name.lower(), flags[name].value)
        return rest

    replace(module.FlagValues, "__call__", parse)


def hook_config_dict(module: Any) -> None:
    def put(call: Callable[..., Any], table: Any, key: Any, value: Any) -> None:
        if type(value) is int and run.own_frame():
            value = run.OPTIONS[str(key)] = _small(str(key).lower(), value)
        call(table, key, value)

    replace(module.ConfigDict, "__setitem__", put)


def shrunk_object(call: Callable[..., Any], *args: Any, **named: Any) -> Any:
    """In place of a parser that returns a dataclass."""
    values = call(*args, **named)
    run.note("reached", stage="arguments")
    _shrink(getattr(values, "__dict__", {}), 0)
    return values


def batch(size: int) -> int:
    """A GPU is first given the script's own."""
    if not isinstance(size, int) or size <= 2:
        return size
    limit = run.guess("batch", [2, 16, 0] if run.ON_CPU else [0, 2, 16])
    if not 0 < limit < size:
        return size
    run.stand_in("batch", f"a batch of {limit}")
    return int(limit)


def number(pattern: str, least: int, most: int) -> List[int]:
    """The values of the options with such a name, as far as they lie in that range."""
    found = []
    for name, value in run.OPTIONS.items():
        for each in value if isinstance(value, (list, tuple)) else [value]:
            if type(each) is int and least <= each <= most and re.fullmatch(pattern, name):
                found.append(each)
    return found


def shrunk(call: Callable[..., Any], *args: Any, **named: Any) -> Any:
    """In place of a reader of configuration files."""
    table = call(*args, **named)
    if isinstance(table, dict) and run.own_frame():
        _shrink(table, 4)
    return table


def shrink_globals() -> None:
    """A script may have its options as variables of its own."""
    for frame in filter(run.is_own, run.callers()):
        numbers = {name: value for name, value in frame.f_globals.items() if type(value) is int}
        for name, value in numbers.items():
            if _BATCH.match(name.lower()) or _ACCUMULATES.search(name) or _EVALUATES.match(name):
                frame.f_globals[name] = _small(name.lower(), value)


def _shrink(table: Any, depth: int) -> None:
    for name, value in list(table.items()) if len(table) < _LARGEST_TABLE else ():
        if isinstance(value, dict) and depth:
            _shrink(value, depth - 1)
        elif isinstance(name, str):
            small = _small(name.lower().replace("-", "_"), value)
            run.OPTIONS[name.lower()] = small
            if small is not value:
                table[name] = small


def _small(name: str, value: Any) -> Any:
    if type(value) is int and _BATCH.match(name):
        run.mark("small option", run.is_marked("small option") or batch(value) != value)
        return batch(value)
    if type(value) is int and value > 1 and _ACCUMULATES.search(name):
        return batch(value + 2) - 2 or 1
    if (
        type(value) is int
        and value > 3
        and _SAVES.match(name)
        and run.guess("short", [True, False])
    ):
        run.stand_in("short", "an early save")
        return 1 if "epoch" in name else 3
    is_large_crop = type(value) is int and value > 128 and _CROP.fullmatch(name)
    if is_large_crop and run.ON_CPU and run.guess("crop", [64, 0]):
        run.stand_in("crop", "a small crop")
        return 64
    is_large_picture = type(value) is int and value > 224 and _PICTURE.fullmatch(name)
    if is_large_picture and run.ON_CPU and run.guess("crop", [64, 0]):
        run.stand_in("crop", "small pictures")
        return 128
    if type(value) is int and _EVALUATES.match(name) and run.guess("short", [True, False]):
        run.stand_in("short", "short epochs")
        return min(value, 2)
    is_long = type(value) is int and value > _SHORT_WAIT and _WAITS.fullmatch(name)
    if is_long and run.guess("short", [True, False]):
        run.stand_in("short", f"a small {name}")
        return _SHORT_WAIT
    if value is True and run.ON_CPU and _HALF.fullmatch(name):
        run.stand_in("device", "full precision")
        return False
    if value is True and run.ON_CPU and _COMPILES.fullmatch(name):
        run.stand_in("device", "no torch.compile")
        return False
    one = _for_one_process(name, value)
    if one != value and one is not value:
        run.stand_in("processes", "one process for many")
        return one
    return value


def _for_one_process(name: str, value: Any) -> Any:
    if type(value) in (int, str) and str(value).isdigit() and _PROCESSES.fullmatch(name):
        is_size = name in ("nodes", "num_nodes", "n_nodes", "num_node") and int(value) > 16
        return value if is_size else type(value)(min(int(value), 1))  # a graph has nodes too
    if not _GPUS.fullmatch(name):
        return value
    if type(value) is str and re.fullmatch(r"(cuda:)?\d+(, ?\d+)*", value):
        return "cuda:0" if value.startswith("cuda") else "0"
    if type(value) is list and value and all(re.fullmatch(r"(cuda:)?\d+", str(v)) for v in value):
        return ["cuda:0" if "cuda" in str(value[0]) else type(value[0])(0)]
    if type(value) is int and value > 0:
        return int(name in ("gpus", "devices"))
    return value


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
            is_made_up = action.dest in demanded and getattr(values, action.dest) is action.default
            _fill(action, values, is_made_up)
    _shrink(vars(values), 0)
    if run.own_frame():
        run.note("reached", stage="arguments")
    return values, rest


def _without_placeholders(parser: Any, words: List[str]) -> List[str]:
    """One that stands for a path stays. For any other, the script's default is better."""
    kept: List[str] = []
    for word in words:
        flag = word.partition("=")[0] if word.startswith("-") else "".join(kept[-1:])
        action = parser._option_string_actions.get(flag)
        is_named = action and word not in (action.choices or [word]) and action.dest in word.lower()
        action = action if STAND_IN in str(word) or (is_named and word[0] != "-") else None
        names = f"{action.dest} {word.partition(STAND_IN)[2]}".lower() if action else ""
        is_path = (
            action and action.type not in (int, float) and any(map(_PATH.search, names.split()))
        )
        if not action or (is_path and not action.choices):
            kept.append(word)
        elif not word.startswith("-"):
            kept.pop()
    return kept


def _compared_with(name: str) -> List[str]:
    """The words that the repo's code expects of an option."""
    texts = " ".join(map(text_of, sorted(run.OWN.loaded())))
    return list(dict.fromkeys(re.findall(rf"""\.{re.escape(name)} ?== ?['"]([\w-]+)""", texts)))


def _fill(action: Any, values: Any, is_made_up: bool) -> None:
    name, value = action.dest, getattr(values, action.dest)
    if is_made_up:
        choices = action.choices or _compared_with(name)
        if choices:
            value = run.guess(f"option {name}", [c for c in choices if type(c) is str] or [1])
        elif value == STAND_IN:
            value = f"{STAND_IN}/{name}"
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
    setattr(values, name, value)
