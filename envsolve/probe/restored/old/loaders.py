"""torch.utils.data."""

from typing import Any, Callable

import torch
from torch.utils.data import IterableDataset
from torch.utils.data.dataloader import default_collate

Function = Callable[..., Any]


def collate(batch: Any) -> Any:
    """Lists of several lengths were cut to the shortest."""
    try:
        return default_collate(batch)
    except RuntimeError as error:
        if "should be of equal size" not in str(error):
            raise
    if isinstance(batch[0], dict):
        return {key: collate([sample[key] for sample in batch]) for key in batch[0]}
    return [collate(column) for column in zip(*batch)]


def cutting_lists(new: Function) -> Function:
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        new(self, *args, **kwargs)
        if self.collate_fn is default_collate:
            self.collate_fn = collate

    return init


def idle_prefetch(new: Function) -> Function:
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        if not (args[5] if len(args) > 5 else kwargs.get("num_workers")):
            kwargs.pop("prefetch_factor", None)
        new(self, *args, **kwargs)

    return init


def shuffling_anywhere(new: Function) -> Function:
    """For RandomSampler.__iter__, where tensors are on the GPU by default."""

    def iterate(self: Any) -> Any:
        if self.generator is not None or self.replacement or not torch.empty(0).is_cuda:
            return new(self)
        return iter(torch.randperm(len(self.data_source), device="cpu").tolist())

    return iterate


def settable(new: Function) -> Function:
    def set_attribute(self: Any, name: str, value: Any) -> None:
        (object.__setattr__ if name in ("dataset", "batch_sampler") else new)(self, name, value)

    return set_attribute


def counting_samples(new: Function) -> Function:
    return lambda self: (
        len(self.dataset) if isinstance(self.dataset, IterableDataset) else new(self)
    )


def one_at_a_time(new: Function) -> Function:
    """For Subset.__init__. A loader now asks for whole batches, past a subclass's __getitem__."""

    def init(self: Any, dataset: Any, indices: Any) -> None:
        self.dataset, self.indices, self.__getitems__ = dataset, indices, None

    return init
