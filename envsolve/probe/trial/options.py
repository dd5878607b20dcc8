"""The script's options, by which the job is made small."""

import re
from typing import Any, Callable, List

from ..confinement.patching import replace
from . import run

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
    r"|start_training|min_(length|(replay|buffer)(_size)?)|replay_start_size|prefill"
    r"|(num_)?(sampling|sample|inference|ddim)_(time)?steps"
)
_CROP = re.compile(r"(train_)?(crop|patch|gt)_?size|train_ps")
_PICTURE = re.compile(r"(im|img|image|train)_?size|resolution")
_HALF = re.compile(r"(use_)?(fp16|bf16|tf32)")
_COMPILES = re.compile(r"(use_|torch_)?compile(_model)?")
_SHORT_WAIT = 10
_LARGEST_TABLE = 300  # a larger one is data


def hook_click(module: Any) -> None:
    def invoke(call: Callable[..., Any], command: Any, context: Any) -> Any:
        if run.own_frame():
            run.note("reached", stage="arguments")
            shrink(context.params, 0)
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


def hook_yacs(module: Any) -> None:
    """Its values come from code, files and the command line, so each is changed as it is read."""

    def get(call: Callable[..., Any], table: Any, name: str) -> Any:
        value = call(table, name)
        if not isinstance(value, dict) and run.own_frame():
            value = run.OPTIONS[name.lower()] = _small(name.lower(), value)
        return value

    replace(module.CfgNode, "__getattr__", get)


def shrunk_object(call: Callable[..., Any], *args: Any, **named: Any) -> Any:
    """In place of a parser that returns a dataclass."""
    values = call(*args, **named)
    run.note("reached", stage="arguments")
    shrink(getattr(values, "__dict__", {}), 0)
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
        shrink(table, 4)
    return table


def shrink_globals() -> None:
    """A script may have its options as variables of its own."""
    for frame in filter(run.is_own, run.callers()):
        numbers = {name: value for name, value in frame.f_globals.items() if type(value) is int}
        for name, value in numbers.items():
            if _BATCH.match(name.lower()) or _ACCUMULATES.search(name) or _EVALUATES.match(name):
                frame.f_globals[name] = _small(name.lower(), value)


def shrink(table: Any, depth: int) -> None:
    for name, value in list(table.items()) if len(table) < _LARGEST_TABLE else ():
        if isinstance(value, dict) and depth:
            shrink(value, depth - 1)
        elif isinstance(name, str):
            small = _small(name.lower().replace("-", "_"), value)
            run.OPTIONS[name.lower()] = small
            if small is not value:
                table[name] = small


def _override(word: str) -> str:
    """As Hydra and OmegaConf take options: `data.batch_size=64`."""
    key, _, value = word.partition("=")
    return (
        f"{key}={_small(key.rpartition('.')[2].lower(), int(value))}" if value.isdigit() else word
    )


def _small(name: str, value: Any) -> Any:
    if type(value) is list and any("=" in word for word in value if type(word) is str):
        return [_override(word) if type(word) is str else word for word in value]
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
