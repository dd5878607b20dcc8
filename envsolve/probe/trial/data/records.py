"""What JSON, pickles, HDF5 and their kind hold. A field comes to be when the script asks for it."""

import collections
import re
import sys
from typing import Any, Dict, Iterator, List

from .. import run
from . import arrays, media, paths, text

# By a field's name, the likelier first.
_BY_NAME = (
    (r"^(train|val|valid|validation|dev|test)(ing)?(_?(set|list|split))?$", ["records", "names"]),
    (r"matrix|pose|c2w|w2c|extrins|intrins|^k$", ["array"]),
    (r"b(ounding_)?box$", ["box"]),
    (r"boxes$", ["boxes"]),
    (r"^(w|h|width|height|fl_?[xy]|f[xy]|focal\w*)$", ["size"]),
    (r"^c[xy]$", ["middle"]),
    (r"vocab_size|^n(um)?_", ["many", "label"]),
    (r"angle|fov|score|scale|time|duration|area|weight|rate|near|far", ["number"]),
    (
        r"^(frames|images|annotations|data|items|samples|objects|infos?|\w+_list)$",
        ["records", "array"],
    ),
    (r"(paths|names|files)$", ["names"]),
    (r"path|file|name$|^(im|img|image|audio|wav|video)(_id)?$", ["name", "array"]),
    (r"text|caption|sent|question|answer|title|prompt|instr|input$|output$|context", ["text"]),
    (r"tokens|words", ["words"]),
    (r"(label|target|class|category|cls|_id|^id|idx|index|crowd)$", ["label", "array", "text"]),
)
_ANY = ["array", "record", "records", "label", "name", "text", "names", "number", "arrays", "lists"]
WHOLE = ["record", "records", "array", "names", "arrays", "lists"]


def kinds_for(name: str) -> List[str]:
    if name == "*":
        return ["record", "label", "array"]
    return [kind for words, found in _BY_NAME if re.search(words, name.lower()) for kind in found]


class Record(dict):  # type: ignore[type-arg]
    """Until a field is asked for, it is also a table from invented names to values."""

    place, path, number, has_arrays = "", "", 0, False

    def __missing__(self, key: Any) -> Any:
        name = key if isinstance(key, str) and not paths.NAME.search(key) else "*"
        name = "*" if len(self) > 40 else name
        number = paths.index(key) if isinstance(key, str) and name == "*" else self.number
        kinds = kinds_for(name)
        if self.has_arrays:
            kinds = ["array", "record"] if name != "*" else ["record", "array"]
        else:
            kinds += _ANY
        kind = run.guess(f"field {self.place} {name}", list(dict.fromkeys(kinds))[:8])
        found = self[key] = value(kind, f"{self.place} {name}", self.path, number, type(self))
        return found

    def _fill(self) -> None:
        frame = next(run.callers())
        if not super().__len__() and self.place and "/copy.py" not in frame.f_code.co_filename:
            for name in paths.names():
                self[name]

    def __iter__(self) -> Iterator[Any]:
        self._fill()
        return super().__iter__()

    def keys(self) -> Any:
        self._fill()
        return super().keys()

    def values(self) -> Any:
        self._fill()
        return super().values()

    def items(self) -> Any:
        self._fill()
        return super().items()

    def __bool__(self) -> bool:
        return True


class Arrays(Record):
    """An HDF5 file or group, an .npz or a .mat."""

    has_arrays = True

    def __enter__(self) -> "Arrays":
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key]

    @property
    def attrs(self) -> Any:
        return collections.defaultdict(lambda: 1)

    close = __exit__


class Tensors(Record):
    """What `torch.load` gives."""

    def __missing__(self, key: Any) -> Any:
        found = self[key] = tensors(super().__missing__(key))
        return found


def value(kind: str, place: str, path: str, number: int, table: Any = Record) -> Any:
    """`place` names the reader's line and the fields that lead here, and `number` the item."""
    key = place.rpartition(" ")[2] if " " in place else ""
    if kind == "record":
        found = table()
        vars(found).update(place=place, path=path, number=number)
        return found
    if kind in ("records", "arrays", "lists"):
        inner = {"records": "record", "arrays": "array", "lists": "list"}[kind]
        count = 2 if place.count("[]") else paths.count()
        return [value(inner, f"{place}[]", path, n, table) for n in range(count)]
    if kind == "array":
        array = arrays.invented(key, place, path + (f"/{number:06d}" if "[]" in place else ""))
        return array.tolist() if path.endswith(".json") else array
    makers: Dict[str, Any] = {
        "name": lambda: text.name(number),
        "names": lambda: [text.name(n) for n in range(paths.count())],
        "list": lambda: [text.name(number), number % 2],
        "text": lambda: text.sentence(number),
        "words": lambda: text.sentence(number).split(),
        "label": lambda: number % 2,
        "number": lambda: 0.7,
        "many": lambda: 64,
        "size": media.size,
        "middle": lambda: media.size() / 2,
        "sparse": arrays.sparse,
        "box": _box,
        "boxes": lambda: [_box()],
    }
    return makers[kind]()


def _box() -> List[float]:
    """It lies in the picture whether its last two are a corner or a size."""
    return [media.size() / 8, media.size() / 8, media.size() / 2, media.size() / 2]


def whole(frame: Any, path: str, likely: List[str]) -> Any:
    """The content of a file, which may be unpacked at once."""
    place, kinds = run.site(frame), [*likely, *WHOLE]
    if re.search(r"\.to(coo|csr)\(|(coo|csr)_matrix", paths.function(frame)):
        kinds.insert(len(likely), "sparse")
    own = [each for each in run.callers() if run.is_own(each)][:2]
    unpacking = next(filter(paths.unpacked, own), None)
    if unpacking:  # the caller of a short function may unpack what that has read
        is_near = unpacking is frame or paths.function(frame).count("\n") < 14
        kinds.insert(0 if unpacking is frame or (is_near and not likely) else 1, "parts")
    kind = run.guess(f"content {place} {own[-1].f_lineno}", list(dict.fromkeys(kinds)))
    if unpacking and kind == "parts":
        record = value("record", place, path, paths.index(path))
        return tuple(record[name or str(n)] for n, name in enumerate(paths.unpacked(unpacking)))
    return value(kind, place, path, paths.index(path))


def tensors(found: Any) -> Any:
    if isinstance(found, list):
        return list(map(tensors, found))
    if type(found) is Record:
        found.__class__ = Tensors
    return sys.modules["torch"].as_tensor(found) if hasattr(found, "dtype") else found


def coco(path: str) -> Dict[str, Any]:
    side, (x, y, width, height) = media.size(), _box()
    outline = [x, y, x + width, y, x + width, y + height, x, y + height]
    images, annotations = [], []
    for number, name in enumerate(paths.names(".jpg")):
        image = {"id": number, "file_name": name, "width": side, "height": side}
        images.append({**image, "coco_url": f"train2017/{name}"})
        points = [part for n in range(17) for part in (x + 4 * n, y + 4 * n, 2)]
        annotation = {"id": number + 1, "image_id": number, "category_id": 1, "iscrowd": 0}
        shapes = {"bbox": _box(), "area": width * height, "segmentation": [outline]}
        more = {"keypoints": points, "num_keypoints": 17, "caption": text.sentence(number)}
        annotations.append({**annotation, **shapes, **more})
    categories = [{"id": 1, "name": "person", "supercategory": "person"}]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}
