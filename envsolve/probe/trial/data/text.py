"""Lists, labels and corpora. A line has as many fields as the script splits it into."""

import io
import os
import re
from typing import Any, Iterator, List

from .. import run
from . import paths

_WORDS = "a the red small dog bird sees finds near green house river and then runs home"
_SEPARATORS = (None, " ", "\t", ",", ", ", "|", ";", "::", "#")
_LABEL = re.compile(r"(?i)lab|lbl|class|cls|target|cat|\by\b")
_FORMS = ["names", "numbers", "sentences", "named classes", "numbered", "points"]


def name(number: int) -> str:
    """Without a suffix it is a number too, and the script may add its own."""
    return f"{number:06d}" + str(run.guess("suffix", ["", ".png", ".jpg", ".wav", ".npy"]))


def sentence(number: int) -> str:
    words = _WORDS.split()
    return " ".join(words[(number * 7 + n * (1 + number % 3)) % len(words)] for n in range(9))


class Line(str):
    """It stays one through what scripts do to a line before they split it."""

    number = 0

    def _like(self, text: str) -> Any:
        found = type(self)(text)
        vars(found).update(vars(self))
        return found

    def strip(self, *characters: Any) -> Any:
        return self._like(super().strip(*characters))

    def rstrip(self, *characters: Any) -> Any:
        return self._like(super().rstrip(*characters))

    def lstrip(self, *characters: Any) -> Any:
        return self._like(super().lstrip(*characters))

    def replace(self, *args: Any) -> Any:
        return self._like(super().replace(*args))

    def __getitem__(self, part: Any) -> Any:
        return self._like(super().__getitem__(part))

    def split(self, sep: Any = None, maxsplit: Any = -1) -> List[str]:
        if sep == "\n":
            return list(map(self._like, super().split(sep)))
        frame = run.own_frame()
        if sep not in _SEPARATORS or not frame:
            return super().split(sep, maxsplit)
        return self.fields(frame, len(paths.unpacked(frame)))

    def rsplit(self, sep: Any = None, maxsplit: Any = -1) -> List[str]:
        return self.split(sep, maxsplit) if sep in _SEPARATORS else super().rsplit(sep, maxsplit)

    def fields(self, frame: Any, count: int = 0) -> List[str]:
        given = super().split()
        if len(given) > 1 and count in (0, len(given)):
            return given
        place, kinds = run.site(frame), ["label", "name", "text"]
        if count and not _LABEL.search(paths.statement(frame)):
            kinds = ["name", "label", "text"]
        count = count or run.guess(f"fields {place}", [2, 3, 1, 5, 10, 41])
        rest = run.guess(f"field {place}", kinds) if count > 1 else ""
        more = {"name": f"{self.number:06d}", "text": sentence(self.number)}
        return [" ".join(given), *[more.get(rest, str(self.number % 2))] * (count - 1)]


class Text(Line):
    """All of a file."""

    invented_path = ""

    def splitlines(self, keepends: bool = False) -> List[str]:
        return list(_numbered(super().splitlines(keepends)))

    def split(self, sep: Any = None, maxsplit: Any = -1) -> List[str]:
        return list(_numbered(str.split(self, sep, maxsplit)))


def _numbered(texts: List[str]) -> Iterator[Line]:
    for number, each in enumerate(texts):
        line = Line(each)
        line.number = number
        yield line


class Absent(io.TextIOBase):
    """An open file. Its lines are made only if no reader with a hook takes it."""

    def __init__(self, path: str, frame: Any) -> None:
        self.invented_path = self.name = path
        self._place, self._near = run.site(frame), paths.function(frame)
        self._lines: Any = None

    def _rest(self) -> Any:
        if self._lines is None:
            paths.invent(self.name, "text")
            self._lines = _numbered([line + "\n" for line in self._invent()])
        return self._lines

    def _invent(self) -> List[str]:
        path = paths.shown(self.name)
        if re.search(r"\.json", path):
            return ["{}"] * paths.count()
        is_item = bool(paths.NAME.search(path))
        is_label = "label" in path or re.search(r"box|xywh", self._near)
        likely = ["boxes" if is_label else "points"] if is_item else []
        if re.search(r"(?i)tokeni|vocab|corpus|sentence|\bwords\b", self._near + path):
            likely.append("sentences")
        if re.search(r"(?i)img_formats|img_extensions", self._near):
            likely.append("pictures")
        form = run.guess(f"lines {self._place}", list(dict.fromkeys([*likely, *_FORMS])))
        if form == "boxes":  # as YOLO has them
            return ["0 0.5 0.5 0.4 0.4"]
        if form == "pictures":  # as YOLO has them
            folder = os.path.join(os.path.dirname(self.name), "images")
            return [os.path.join(folder, each) for each in paths.names(".jpg")]
        if form == "points":
            return [f"{n % 13 / 13} {n % 17 / 17} {n % 19 / 19}" for n in range(4096)]
        if form == "sentences":
            return [sentence(n) for n in range(40 * paths.count())]
        if form == "numbers":
            return [f"{n // 8 + 1} {n * 7 % 40 + 1}" for n in range(8 * paths.count())]
        if form == "named classes":
            return [f"{n % 2:06d}/{n % 2:06d}_{name(n)}" for n in range(paths.count())]
        if form == "numbered":  # as in airplane_0001
            return [f"{n % 2:06d}_{name(n)}" for n in range(paths.count())]
        return [name(n) for n in range(paths.count())]

    def readable(self) -> bool:
        return True

    def readline(self, size: Any = -1) -> Any:
        return next(self._rest(), "")

    def read(self, size: Any = -1) -> Any:
        text = Text("".join(self._rest()).rstrip("\n"))
        text.invented_path = self.name
        return text

    def seek(self, *place: Any) -> int:
        self._lines = None
        return 0
