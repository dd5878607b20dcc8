"""A value that the script could not get. Whatever is made of it is unknown too, until it meets the
model: then it becomes a tensor of the shape that this use asks for."""

import itertools
import operator
import re
import sys
from typing import Any, Callable, Iterator, List, Sequence

from ...arguments import STAND_IN
from .. import run
from . import paths, shapes

BATCH = 2
_COUNT = re.compile(
    r"(?i)^(n|num|nb)_|^n(class|feat|user|item|node|token)|_(size|dim|len|length|num|count)$"
)
_WITH_WEIGHTS = ("matmul", "mm", "bmm", "add", "sub", "mul", "expand_as", "view_as")
_OF_LABELS = ("cross_entropy", "nll_loss")
_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor"
_COMPARING = "lt le gt ge"
_seeds = itertools.count()


def named(name: str) -> Any:
    """A count must be a number at once, as layers are made from it."""
    if not _COUNT.search(name):
        return Unknown(name)
    return BATCH if "batch" in name.lower() else 512 if "vocab" in name.lower() else paths.count()


def is_open(value: object) -> bool:
    return type(value) is Unknown and value._tensor is None


class Unknown:
    def __init__(self, *names: str) -> None:
        self._names = [name for name in names if name][:4]
        self._tensor: Any = None
        self._rows = BATCH
        run.mark("invented")
        run.mark("unknown")

    def _like(self, *args: Any, **more: Any) -> Any:
        found = Unknown(*self._words())
        found._rows = self._rows
        return found

    def _words(self) -> List[str]:
        """The variables that hold it, and then what it was made from."""
        frame = run.own_frame()
        held = [k for k, value in frame.f_locals.items() if value is self] if frame else []
        return list(dict.fromkeys([*self._names[:1], *held, *self._names]))

    def _become(self, likely: Sequence[str] = (), rank: int = 0) -> Any:
        """The forms are those of one item."""
        if self._tensor is None:
            words, frame = self._words(), run.own_frame()
            forms = [f for f in (*likely, *shapes.forms(map(str.lower, words))) if f]
            forms = [f for f in dict.fromkeys(forms) if shapes.is_tensor(f)]
            forms = [f for f in forms if rank in (0, len(shapes.letters(f)) + 1)] or forms
            form = run.guess(f"use {run.site(frame) if frame else ''} {words[:1]}", forms)
            self._take("i" if form == "label" else form, self._rows)
        return self._tensor

    def _take(self, form: str, *first: int) -> None:
        kind = [each for each in form.split() if each in "ib"]
        self._tensor = shapes.tensor(
            " ".join(map(str, (*kind, *first, *shapes.letters(form)))), next(_seeds)
        )
        run.stand_in("data", "tensors of the shapes that the model takes")
        run.note("reached", stage="data")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("_names", "_tensor", "_rows"):
            raise AttributeError(name)
        if name in ("ndim", "dim", "ndimension", "numel"):
            self._become()
        if self._tensor is not None:
            return getattr(self._tensor, name)
        if name == "backward":
            raise ValueError("the loss is made of unknown values alone")
        if name in ("device", "dtype"):
            return getattr(sys.modules["torch"].ones(1), name)
        if name in ("shape", "size"):
            return self._shape(name)
        if name == "items":  # each key that the code may ask for
            keys = (key for file in run.OWN.loaded() for key in paths.keys(file))
            return {key: Unknown(key) for key in keys}.items
        if name in _WITH_WEIGHTS:
            method = getattr(sys.modules["torch"].Tensor, name)
            return lambda *args, **more: _apply(method, (self, *args), more)
        return named(name) if _COUNT.search(name) else Unknown(*self._words(), name)

    def _shape(self, name: str) -> Any:
        """The size of the batch tells nothing of the rest. Unpacking tells the rank."""
        frame = run.own_frame()
        line = paths.statement(frame) if frame else ""
        if line.lstrip().startswith("assert "):  # it fails, and is left out
            return self._like()
        if set(re.findall(r"\.(?:shape|size)\b(.{0,3})", line)) <= {"[0]", "(0)"}:
            return (self._rows,) if name == "shape" else lambda dim=0: self._rows
        names = re.fullmatch(r"([\w ,()]+,[\w ,()]+)= *[\w.]+\.(shape|size\(\)) *(#.*)?", line)
        return getattr(self._become(rank=len(re.findall(r"\w+", names[1])) if names else 0), name)

    def __call__(self, *args: Any, **more: Any) -> Any:
        keys = [each for each in args[:1] if isinstance(each, str) and self._names[-1:] == ["get"]]
        return Unknown(*keys, *self._words())

    def __getitem__(self, key: Any) -> Any:
        if self._tensor is not None:
            return self._tensor[key]
        return named(key) if isinstance(key, str) else self._like()

    def __setitem__(self, key: Any, value: Any) -> None:
        pass

    def __iter__(self) -> Iterator[Any]:
        if self._tensor is not None:
            return (part for part in self._tensor)
        frame = sys._getframe(1)
        names = paths.unpacked(frame)
        if names:
            return map(named, names)
        is_loop = re.match(r"\s*for ", paths.statement(frame)) or not run.is_own(frame)
        if is_loop and paths.instructions(frame)[0].opname != "UNPACK_EX":
            return (self._like() for _ in range(8))
        return (self._like() for _ in range(run.guess(f"parts {run.site(frame)}", [2, 4, 3, 10])))

    def __len__(self) -> int:
        frame = sys._getframe(1)
        asked = re.search(r"len\(\w+\) *[=!]= *([1-9]\d*)", paths.statement(frame))
        if asked:
            return int(asked[1])
        is_many = re.search(r"(?i)load|data|set\b|sampl|class", " ".join(self._words()))
        return paths.count() if is_many or not run.is_own(frame) else BATCH

    def __index__(self) -> int:
        return paths.count()

    def __float__(self) -> float:
        return 0.5

    def __format__(self, spec: str) -> str:
        return "1" if spec else str(self)

    def __repr__(self) -> str:
        return f"{STAND_IN}/unknown"

    def __exit__(self, *error: Any) -> None:
        pass

    def __deepcopy__(self, memo: object) -> Any:
        return self

    def __bool__(self) -> bool:
        return True

    def __contains__(self, part: object) -> bool:
        """It has every key. A script may draw numbers until it finds one that is not in it."""
        return isinstance(part, str)

    __int__, __fspath__, __delitem__ = __index__, __repr__, __exit__
    __next__ = __enter__ = __neg__ = __invert__ = __abs__ = __round__ = _like
    __array_ufunc__ = None  # NumPy then leaves arithmetic to it

    @classmethod
    def __torch_function__(cls, call: Any, kinds: Any, args: Any = (), more: Any = None) -> Any:
        return _apply(call, args, more or {})


def _operate(name: str, is_reflected: bool) -> Callable[[Unknown, Any], Any]:
    call = getattr(operator, f"__{name}__")

    def operate(one: Any, other: Any) -> Any:
        if type(other) is int and is_open(one) and next(run.callers()).f_code.co_name == "__init__":
            one = int(one)  # a layer is being made
        return _apply(call, (other, one) if is_reflected else (one, other), {})

    return operate


for _name in _ARITHMETIC.split():
    setattr(Unknown, f"__r{_name}__", _operate(_name, is_reflected=True))
for _name in f"{_ARITHMETIC} {_COMPARING}".split():
    setattr(Unknown, f"__{_name}__", _operate(_name, is_reflected=False))


def _leaves(value: Any) -> Iterator[Any]:
    if type(value) in (list, tuple):
        for part in value:
            yield from _leaves(part)
    else:
        yield value


def _known(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_known, value))
    return value._become() if type(value) is Unknown else value


def _apply(call: Any, args: Sequence[Any], more: Any) -> Any:
    """What no weight has gone into stays unknown."""
    parts = [p if is_open(p) else _known(p) for p in _leaves([*args, *more.values()])]
    tensors = [part for part in parts if hasattr(type(part), "requires_grad")]
    opens = list(filter(is_open, parts))
    name = getattr(call, "__name__", "")
    is_loss = re.search("loss|entropy", name)
    if opens and not any(is_loss or _has_met_a_weight(tensor) for tensor in tensors):
        found = opens[0]._like()
        if name == "cat" and not more.get("dim") and not any(args[1:2]):
            found._rows *= len(args[0])
        return found
    for value in opens:
        _fit(value, name, max(tensors, key=_has_met_a_weight), is_first=value is parts[0])
    return call(*_known(args), **{key: _known(value) for key, value in more.items()})


def _has_met_a_weight(tensor: Any) -> bool:
    return bool(tensor.requires_grad or type(tensor).__name__ == "Parameter")


def _fit(value: Unknown, name: str, other: Any, *, is_first: bool) -> None:
    """`other` is the weight or the result that it meets in the function of that name."""
    shape = list(other.shape)
    if is_first and name.startswith("conv"):
        sides = {3: ["L", "P", "32000"], 4: ["S S", "L W", "80 L"], 5: ["8 S S", "Q Q Q"]}
        value._become([f"{shape[0 if 'transpose' in name else 1]} {s}" for s in sides[len(shape)]])
    elif is_first and name == "linear":
        value._become([f"{before} {shape[1]}" for before in ("", "L", "L W", "P")])
    elif is_first and name == "embedding":
        value._become(["i 32", "label"])
    elif name == "__getitem__" and re.search("mask|valid|bool", " ".join(value._words())):
        value._take("b", *shape)
        value._tensor = value._tensor.bool()
    elif name in ("__getitem__", "index_select"):
        value._become(["label"])
    elif name in _OF_LABELS:
        value._take("i", *shape[:1], *shape[2:])
    elif re.search("mm$|matmul", name):
        value._take("", *[shape[-2 if is_first else -1]] * 2)
    elif re.search("norm|gather|einsum|attention", name):
        value._become()
    else:
        value._take("", *shape)
