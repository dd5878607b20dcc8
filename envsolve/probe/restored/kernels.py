"""Triton's old names."""

from types import SimpleNamespace
from typing import Any, Dict, List

from triton import language

if "tanh" in vars(language.math):  # before Triton 3
    _functions = language.math
else:
    from triton.language.extra.cuda import libdevice as _functions  # type: ignore[no-redef]

libdevice = SimpleNamespace(
    **{"max": language.maximum, "min": language.minimum, **vars(_functions)}
)


def early_config_prune(configs: List[Any], named_args: Dict[str, Any], **_: Any) -> List[Any]:
    """A split sum needs an atomic add, which not every type has."""
    return [config for config in configs if config.kwargs.get("SPLIT_K", 1) == 1]


def estimate_matmul_time(**_: Any) -> float:
    """It only chose the settings that the autotuner times."""
    return 0.0
