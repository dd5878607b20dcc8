"""Prints what torch sees, and whether each module that it is given imports."""

import importlib
import importlib.util
import json
import re
from pathlib import Path
from typing import Dict, List, Optional, Tuple

from . import torch_links
from .lacking import has_driver, wanted


def tell(seen: Dict[str, object]) -> None:
    """Print all that is known so far, since the next import may end the process."""
    print("\nenvsolve:", json.dumps(seen), flush=True)


def on_gpu(sms: List[int], was_visible: bool) -> Optional[Tuple[bool, str]]:
    """None where none of the planned GPUs is here, as on a login node."""
    import torch

    planned = [divmod(sm, 10) for sm in sms]
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    devices = [n for n in range(count) if torch.cuda.get_device_capability(n) in planned]
    if not devices:
        lost = was_visible and not count and has_driver()
        return (False, "torch sees no GPU") if lost else None
    try:
        sums = {(torch.arange(4, device=n) * 2).sum().item() for n in devices}
    except RuntimeError as error:
        return False, str(error)
    return (True, "ok") if sums == {12} else (False, "gave wrong numbers")


def load(module: str, file: str, has_torch: bool) -> str:
    data = Path(file).read_bytes() if file else b""
    if file and b"PyInit_" + module.split(".")[-1].encode() not in data:
        # A library of torch operators. Its CPU twin would register the same names again.
        if b".nv_fatb" not in data:
            return "not loaded, as it is a library for the CPU"
        if not has_torch:
            return "not loaded, as it is no Python module"
        importlib.import_module("torch").ops.load_library(file)
        return "ok"
    try:
        importlib.import_module(module)
    except Exception as error:
        spec = importlib.util.spec_from_file_location(module, file)
        if spec is None:
            raise
        importlib.util.module_from_spec(spec)
        # A package that was built in place is on the path of the repo's scripts alone.
        in_place = isinstance(error, ImportError) and error.name == module.partition(".")[0]
        if "." in module and not in_place:
            # The library is sound, and the fault is in the Python around it.
            return f"ok, but its package fails to import: {error!r}"
    return "ok"


def about_torch() -> Dict[str, object]:
    import torch
    from torch.utils import cpp_extension

    version = re.split(r"[^0-9.]|[.]post", torch.__version__)[0]
    return {
        "torch": f"{version} for CUDA {torch.version.cuda}",
        "cuda_home": cpp_extension.CUDA_HOME,
    }


def main(asked: str) -> None:
    modules, sms, was_visible, has_torch = json.loads(asked)
    imports: Dict[str, Tuple[bool, str]] = {}
    seen: Dict[str, object] = {"imports": imports}
    if has_torch:
        seen.update(about_torch())
        tell(seen)
        seen["gpu"] = on_gpu(sms, was_visible)
        seen["misfits"] = torch_links.misfits(Path(*importlib.import_module("torch").__path__[:1]))
        tell(seen)
    # Packages before libraries: the import of a library may leave half of its package behind.
    for name, path in sorted(modules.items(), key=lambda item: bool(item[1])):
        try:
            outcome = True, load(name, path, has_torch)
        except Exception as error:
            lacks = wanted(error, lambda file: False)
            outcome = bool(lacks), f"not tried, as it needs {lacks}" if lacks else repr(error)
        imports[name] = outcome
        tell(seen)
