"""The data sets that Hugging Face's `datasets` and PyTorch Geometric download."""

import contextlib
import functools
import re
import sys
from os.path import lexists
from typing import Any, Callable, Dict, List

from ...confinement.patching import replace
from .. import options, run
from . import arrays, media, paths, records, text

Function = Callable[..., Any]
_NO_COLUMN = re.compile(r"_(ids|mask|values)$|^(train|test|validation|labels)$")
_SPLITS = ("train", "validation", "test")
_OF_SMALL_GRAPHS = re.compile(r"TU|ZINC|QM\d|Molecule|Benchmark|LRGB|PPI|Superpixels")
_GRAPH_SETS = "torch_geometric.datasets"
_FEATURES = 32


def hook_datasets(module: Any) -> None:
    for name in ("load_dataset", "load_from_disk"):
        replace(module, name, _load)


def _load(call: Function, *args: Any, **named: Any) -> Any:
    frame, name = run.own_frame(), str(args[0] if args else named.get("path", ""))
    try:
        with paths.truthfully():
            return call(*args, **named)
    except (OSError, ValueError):
        if not frame:
            raise
    run.mark("invented")
    run.note("absent", path=name)
    run.stand_in("data", f"rows for {name}")
    library = sys.modules["datasets"]
    columns = {"text": _texts()} if name == "text" else _columns(frame)
    rows = library.Dataset.from_dict(columns)
    rows = rows.to_iterable_dataset() if named.get("streaming") else rows
    split = named.get("split")
    if split:
        return [rows] * len(split) if isinstance(split, list) else rows
    table = library.IterableDatasetDict if named.get("streaming") else library.DatasetDict
    return table(dict.fromkeys(_SPLITS, rows))


def _columns(frame: Any) -> Dict[str, List[Any]]:
    """Those that the code names. A script may keep what it does not know of, so there are few."""
    words = list(paths.keys(frame.f_code.co_filename))
    words += [v for k, v in run.OPTIONS.items() if k.endswith("column") and isinstance(v, str)]
    kinds = {word: records.kinds_for(word)[:1] for word in words if not _NO_COLUMN.search(word)}
    texts = [word for word in kinds if kinds[word] == ["text"]]
    pictures = [word for word in kinds if word in ("image", "img")]
    labels = [word for word in kinds if kinds[word] == ["label"]]
    numbers = range(8 * paths.count())
    found: Dict[str, List[Any]] = {word: [n % 2 for n in numbers] for word in labels}
    for word in texts or ([] if pictures else ["text"]):
        found[word] = _texts()
    for word in pictures:
        image = sys.modules["PIL.Image"].fromarray
        found[word] = [image(arrays.pixels(media.size(), 3, n)) for n in range(4)] * len(numbers)
    return {word: column[: len(numbers)] for word, column in found.items()}


def _texts() -> List[str]:
    return [" ".join(map(text.sentence, range(n, n + 12))) for n in range(8 * paths.count())]


class _NotThereError(Exception):
    pass


def hook_graphs(module: Any) -> None:
    data = sys.modules["torch_geometric.data"]
    replace(data.Dataset, "_download", _download)
    for kind in vars(module).values():
        if isinstance(kind, type) and issubclass(kind, data.InMemoryDataset):
            replace(kind, "__init__", functools.partial(_graphs, kind.__name__))


def _download(call: Function, self: Any) -> None:
    is_known = any(kind.__module__.startswith(_GRAPH_SETS) for kind in type(self).__mro__)
    if is_known and not all(map(lexists, self.raw_paths)):
        raise _NotThereError
    call(self)


def _graphs(name: str, call: Function, self: Any, *args: Any, **named: Any) -> None:
    """The base class has set the root and the transforms by the time that it downloads."""
    with paths.truthfully(), contextlib.suppress(_NotThereError):
        return call(self, *args, **named)  # type: ignore[no-any-return]
    paths.invent(paths.of(self.root), "")
    run.stand_in("data", f"graphs for PyTorch Geometric's {name}")
    are_many = bool(_OF_SMALL_GRAPHS.search(name))
    are_many = run.guess("many graphs", [are_many, not are_many])
    graphs = [_graph(number, 20) for number in range(paths.count())] if are_many else [_graph()]
    graphs = list(map(self.pre_transform, graphs)) if self.pre_transform else graphs
    self.data, self.slices = self.collate(graphs)
    return None


def _graph(number: int = 0, size: int = 0) -> Any:
    """With a size it has one label. Without, it is large, and each node has one."""
    torch, stream, count = sys.modules["torch"], arrays.random(number), size or 600
    width = [*options.number(r"(in|input|feat\w*)_?(dim|channels)", 1, 9999), _FEATURES][0]
    nodes = torch.arange(count)
    edges = torch.cat([torch.stack([nodes, (nodes + step) % count]) for step in (1, -1, 7, -7)], 1)
    parts = {"x": torch.as_tensor(stream.rand(count, width)).float(), "edge_index": edges}
    parts["y"] = torch.tensor([number % 2]) if size else nodes // 3 % 2
    for n, split in enumerate(() if size else ("train", "val", "test")):
        parts[f"{split}_mask"] = nodes % 3 == n
    return sys.modules["torch_geometric.data"].Data(**parts)
