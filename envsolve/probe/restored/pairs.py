"""What libraries of the authors' time expect of a torch that is newer than they are."""

import sys
from typing import Any


def base_of_schedulers(old_base: Any) -> Any:
    """Derive torch's schedulers from `_LRScheduler` again, for code that tests with isinstance."""
    plateau = sys.modules[old_base.__module__].ReduceLROnPlateau  # it never was one
    (base,) = old_base.__bases__
    for scheduler in base.__subclasses__():
        if scheduler not in (old_base, plateau) and scheduler.__module__.startswith("torch."):
            scheduler.__bases__ = (old_base,)
    return old_base
