"""torchvision's data sets that come as one download. Those in folders need no hook of their own."""

import functools
import inspect
import sys
from typing import Any, Callable

from ...confinement.patching import replace
from .. import run
from . import arrays, media, paths

Function = Callable[..., Any]
# Of each: its classes, the shape of a picture, and its sizes for training and testing.
_IN_ONE_ARRAY = {
    "CIFAR100": (100, (32, 32, 3), 50000, 10000),
    "CIFAR10": (10, (32, 32, 3), 50000, 10000),
    "MNIST": (10, (28, 28), 60000, 10000),
    "SVHN": (10, (3, 32, 32), 73257, 26032),
    "STL10": (10, (3, 96, 96), 5000, 8000),
}
_OF_PICTURES = """CelebA ImageNet LSUN Places365 Flowers102 Food101 DTD FGVCAircraft OxfordIIITPet
StanfordCars SUN397 Caltech101 Caltech256 EuroSAT GTSRB Omniglot"""


def hook(module: Any) -> None:
    for name in ("CIFAR10", "MNIST", "SVHN", "STL10", *_OF_PICTURES.split()):
        if hasattr(module, name):
            replace(getattr(module, name), "__init__", functools.partial(_make, name))
    for holder in (getattr(module, "voc", None), module.utils):
        for name in ("download_extract", "download_and_extract_archive", "download_url"):
            replace(holder, name, _download)


def _download(call: Function, *args: Any, **named: Any) -> None:
    try:
        call(*args, **named)
    except (OSError, RuntimeError):
        run.stand_in("data", "")


def _make(name: str, call: Function, self: Any, *args: Any, **named: Any) -> None:
    bound = inspect.signature(call).bind(self, *args, **named)
    bound.apply_defaults()
    given = {**bound.arguments, **bound.arguments.get("kwargs", {})}
    if "download" in bound.arguments:
        bound.arguments["download"] = False
    with paths.truthfully():
        try:
            return call(*bound.args, **bound.kwargs)  # type: ignore[no-any-return]
        except (OSError, RuntimeError):
            pass
    kinds = [kind.__name__ for kind in type(self).__mro__]
    name = next((kind for kind in kinds if kind in _IN_ONE_ARRAY), name)
    paths.invent(paths.of(given["root"]), "")
    run.stand_in("data", f"pictures for torchvision's {name}")
    vars(self).update({key: given.get(key) for key in ("transform", "target_transform")})
    vars(self).update({key: given[key] for key in ("root", "split", "train") if key in given})
    if name in _IN_ONE_ARRAY:
        _fill_array(self, name, given.get("train", given.get("split") != "test"))
    else:
        _fill_pictures(self, name, call)
    return None


def _fill_array(self: Any, name: str, trains: bool) -> None:
    classes, shape, *sizes = _IN_ONE_ARRAY[name]
    numpy, count = arrays.numpy(), sizes[0 if trains else 1]
    data = numpy.resize(arrays.random(0).randint(0, 256, (64, *shape), "uint8"), (count, *shape))
    labels = numpy.arange(count) % classes
    if name == "MNIST":
        import torch

        self.data, self.targets = torch.from_numpy(data), torch.from_numpy(labels)
        return
    self.data, self.classes = data, [str(n) for n in range(classes)]
    self.class_to_idx = {each: n for n, each in enumerate(self.classes)}
    vars(self).update({"targets": labels.tolist()} if "CIFAR" in name else {"labels": labels})


def _fill_pictures(self: Any, name: str, made: Function) -> None:
    import torch

    def item(self: Any, index: int) -> Any:
        picture = sys.modules["PIL.Image"].fromarray(arrays.pixels(media.size(), 3, index))
        label = torch.arange(index, index + 40) % 2 if name == "CelebA" else index % 2
        picture = self.transform(picture) if self.transform else picture
        return picture, self.target_transform(label) if self.target_transform else label

    self.targets = self._labels = [n % 2 for n in range(paths.count())]
    self.samples = self.imgs = list(zip(paths.names(".jpg"), self.targets))
    self.classes = ["0", "1"]
    kind: Any = next(kind for kind in type(self).__mro__ if kind.__name__ == name)
    kind.__getitem__, kind.__len__ = item, lambda self: len(self.targets)
