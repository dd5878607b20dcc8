"""CSV and its kind. The columns are those that the script's code names."""

import re
import sys
from typing import Any, Callable, Dict, List

from ...own_code import text_of
from .. import run
from . import arrays, paths, records, text

_SUBSCRIPT = re.compile(r"""\[+\s*['"]([\w ./-]{1,30})['"]\s*[],]""")
_TIME = re.compile(r"(?i)date(time)?|time(stamp)?")
_TARGET = re.compile(r"target(_col\w*)?|label_col\w*")


def frame_for(path: str, frame: Any, named: Dict[str, Any]) -> Any:
    """A pandas table: a series of numbers, or a list of items."""
    paths.invent(path, "tables")
    words = list(dict.fromkeys(_SUBSCRIPT.findall(paths.function(frame))))
    dated = [word for word in words if _TIME.fullmatch(word)][:1]
    forms = (
        ["series", "items"] if dated or "scaler" in paths.function(frame) else ["items", "series"]
    )
    if run.guess(f"table {run.site(frame)}", forms) == "series":
        columns = _series(dated)
    else:
        words += _SUBSCRIPT.findall(text_of(frame.f_code.co_filename))
        given = named.get("names") or named.get("usecols")
        record = _items(given or [*(words[:1] or ["image"]), "label", *words], frame, path)
        columns = {name: [each[name] for each in record] for name in record[0]}
    table = sys.modules["pandas"].DataFrame(columns)
    if named.get("header", 0) is None and not named.get("names"):
        table.columns = range(len(columns))
    return table


def _series(dated: List[str]) -> Dict[str, Any]:
    rows, width = run.guess("rows", [18000, 70000, 400]), arrays.width()
    targets = [v for k, v in run.OPTIONS.items() if _TARGET.fullmatch(k) and isinstance(v, str)]
    names = [*map(str, range(width)), *targets[:1]][-width:]
    hours = arrays.numpy().arange(rows).astype("timedelta64[h]")
    dates = (arrays.numpy().datetime64("2016-07-01T00:00:00") + hours).astype(str)
    columns = {name: [date.replace("T", " ") for date in dates] for name in dated}
    return {**columns, **dict(zip(names, arrays.random(0).rand(width, rows)))}


def _items(names: List[Any], frame: Any, path: str) -> List[Dict[Any, Any]]:
    def cell(name: Any, number: int) -> Any:
        if re.search(r"(?i)split|fold$|set$|usage", str(name)):
            return ("train", "train", "val", "test")[number % 4]
        kinds = [
            kind for kind in records.kinds_for(str(name)) if kind in ("name", "text", "number")
        ]
        kind = kinds[0] if kinds else "name" if name == names[0] else "label"
        return records.value(kind, run.site(frame), path, number)

    return [{name: cell(name, number) for name in names} for number in range(paths.count())]


def rows(call: Callable[..., Any], file: Any, *args: Any, **named: Any) -> Any:
    """In place of `csv.reader` and `csv.DictReader`."""
    frame = run.own_frame()
    if not (frame and isinstance(file, text.Absent)):
        return call(file, *args, **named)
    if call.__name__ == "reader":
        return (line.fields(frame) for line in file)  # type: ignore[attr-defined]
    paths.invent(file.name, "tables")
    return iter(records.value("records", run.site(frame), file.name, 0))
