"""Arrays. A form is a shape in letters: see `length`. With `i` in front, it holds labels."""

import importlib
import re
from typing import Any, List

from ...own_code import text_of
from .. import options, run
from . import paths

# By the words around the reader, the likelier first.
_BY_WORDS = (
    (r"intrins|(^|[^a-z])k$", ["intrinsics"]),
    (r"pose|extrins|c2w|w2c|matrix|_mat", ["pose"]),
    (r"adj", ["W W"]),
    (r"mean|std", ["W"]),
    (r"token|uint16|\bids\b", ["i T", "i N L"]),
    (r"seg|pid|part", ["i N P", "i P", "i S S"]),
    (r"label|target|class|(^|[^a-z])(y|cls|lbl)([^a-z]|$)", ["i N", "i N 1", "i P", "i S S", "i"]),
    (r"mask", ["i S S", "i N S S"]),
    (r"mel|spec", ["80 L", "L 80"]),
    (r"depth|disp", ["S S"]),
    (r"im(g|age)|rgb|frame", ["S S 3", "S S", "N S S 3", "N 3 S S", "3 S S"]),
    (r"point|pc|cloud|xyz|vert|partial|complete", ["P W", "N P W"]),
    (r"feat|emb", ["L W", "W", "N W", "N L W"]),
)
_ANY = ["T W", "N P W", "N W", "P W", "S S 3", "S S", "T W 1", "N L W", "i N", "i T", "W", "S S S"]
_WIDTHS = r"enc_in|(in|input|feat\w*)_?(dim|size|channels?)|n(um)?_(features|vars|variates)"
_NODES = r"n(um)?_?(of_)?(nodes?|vertices|sensors)"
_STEPS = r"seq_?(in_)?len(gth)?|(in|input|his\w*)_?(steps|len)|win(dow)?_?size"


def numpy() -> Any:
    return importlib.import_module("numpy")


def random(seed: int) -> Any:
    """The script's own stream is left alone, and the values are the same in every release."""
    return numpy().random.RandomState(seed % (1 << 32))


def pixels(side: int, channels: int, seed: int) -> Any:
    """Patches with some noise on them."""
    stream, step = random(seed), -(-side // 8)
    patches = stream.randint(20, 216, (8, 8, channels)).repeat(step, 0).repeat(step, 1)
    return (patches[:side, :side] + stream.randint(0, 32, (side, side, channels))).astype("uint8")


def sparse() -> Any:
    """Which user has which item, or which nodes are joined."""
    ring = sum(numpy().roll(numpy().eye(200, dtype="float32"), n, 1) for n in (-7, -1, 1, 7))
    return importlib.import_module("scipy.sparse").coo_matrix(ring)


def width() -> int:
    """The number of features. An error that names another corrects it."""
    named = [*options.number(_NODES, 2, 9999), *options.number(_WIDTHS, 1, 9999)]
    return int(run.guess("width", list(dict.fromkeys([*named, 3, 6, 7]))))


def length(letter: str) -> int:
    from . import media

    if letter == "P":  # points
        most = max([2048, *options.number(r"n(um)?_?(points?|pts)", 1, 50000)])
        return int(run.guess("points", [most, 16384]))
    if letter == "T":  # steps of time, or rows
        return int(run.guess("rows", [18000, 70000, 400]))
    if letter == "L":  # steps in one item
        return int([*options.number(_STEPS, 2, 5000), 256][0])
    if letter == "F":  # what each sensor measures
        return int([*options.number(r"(in|input)_?(dim|channels?)", 1, 9), 2][0])
    by_letter = {"N": paths.count, "W": width, "S": media.size}
    return by_letter[letter]() if letter in by_letter else int(letter)


def invented(key: str, place: str, path: str, *, is_table: bool = False) -> Any:
    """An array for that key of the file, or for all of it."""
    frame = run.own_frame()
    texts = [key, paths.statement(frame) if frame else "", path.rpartition("/")[2]]
    forms: List[str] = []
    for text in map(str.lower, texts):
        forms += [form for words, found in _BY_WORDS if re.search(words, text) for form in found]
    whole = text_of(frame.f_code.co_filename) if frame else ""
    if len(re.findall(r"(?i)point|cloud|xyz", whole)) > 3:
        forms += ["P W", "N P W"]
    if options.number(_NODES, 2, 9999):  # sensors in a graph, over time
        forms += ["N L W F", "T W F"]
    is_item = bool(paths.NAME.search(path)) and not path.endswith((".h5", ".hdf5"))
    forms = sorted(forms, key=lambda form: ("N" in form) == is_item and len(form) > 1) + _ANY
    if is_table:
        forms = [form for form in forms if len(form.replace("i ", "").split()) < 3]
    form = run.guess(f"array {place} {key}", list(dict.fromkeys(forms))[:10])
    return _of_form(form, paths.index(path))


def _of_form(form: str, seed: int) -> Any:
    library = numpy()
    if form == "pose":
        return library.array([[1, 0, 0, seed % 8 / 20], [0, 1, 0, 0], [0, 0, 1, 4], [0, 0, 0, 1]])
    if form == "intrinsics":
        side = length("S")
        return library.array([[side, 0, side / 2], [0, side, side / 2], [0, 0, 1]])
    shape = [length(letter) for letter in form.split() if letter != "i"]
    if form.endswith("S S S"):
        shape = [min(side, 128) for side in shape]
    if form.startswith("i"):
        return library.asarray(random(seed).randint(0, 2, shape), "int64")
    if form.endswith("S S 3"):
        return random(seed).randint(0, 256, shape).astype("uint8")
    return random(seed).rand(*shape).astype("float32")
