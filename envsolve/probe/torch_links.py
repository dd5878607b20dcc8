"""Finding the installed binaries that call for names which the installed torch does not have."""

import ctypes
import mmap
import re
import struct
from pathlib import Path
from typing import Dict, Iterator, List, Tuple

_OF_TORCH = re.compile(rb"_ZN\w?(2at|3c10|5torch|6caffe2)\d|aoti_torch_")
_MODULE = re.compile(r"\.(cpython-[\w-]+|abi3)\.so$")
_REQUIRES_TORCH = re.compile(r"(?m)^Requires-Dist: torch(?![\w.-])(?!.*extra ==)")
_DYNAMIC, _DYNSYM, _NEEDED, _GLOBAL = 6, 11, 1, 1


def torch_names(path: Path) -> List[str]:
    """Return the names of torch that a library needs; none unless it links to torch's own."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data[:6] != b"\x7fELF\x02\x01":
            return []
        start, size, count = struct.unpack_from("<Q10xHH", data, 0x28)
        sections = [struct.unpack_from("<4xI16xQQI", data, start + n * size) for n in range(count)]

        def entries(kind: int, form: str) -> Iterator[List[int]]:
            for _, at, length, link in (section for section in sections if section[0] == kind):
                rows = struct.iter_unpack(form, data[at : at + length])
                yield from ([sections[link][1], *row] for row in rows)

        def text(at: int) -> bytes:
            return data[at : data.find(b"\0", at)]

        needed = [text(base + at) for base, tag, at in entries(_DYNAMIC, "<qQ") if tag == _NEEDED]
        if not any(name.startswith((b"libtorch.", b"libtorch_", b"libc10")) for name in needed):
            return []
        symbols = entries(_DYNSYM, "<IBxH16x")
        absent = (
            text(b + at) for b, at, info, home in symbols if not home and info >> 4 == _GLOBAL
        )
        return [name.decode() for name in absent if _OF_TORCH.match(name)]


def misfits(torch: Path) -> Dict[str, str]:
    """Return each such distribution beside that folder, with a file and a name that it lacks."""
    own = []
    for file in sorted(torch.glob("lib/lib[tc][o1]*.so")):
        try:
            own.append(ctypes.CDLL(str(file)))
        except OSError:
            continue
    found: Dict[str, str] = {}
    for record in torch.parent.glob("*.dist-info/RECORD") if own else ():
        package = record.parent.stem.replace("-", " ", 1)
        if package.split()[0] in ("torch", "torchvision", "torchaudio"):
            continue
        names = re.findall(r"(?m)^([^,\n]+\.so),", record.read_text("utf-8", "replace"))
        libraries = [torch.parent / name for name in names]
        verdicts = dict(_verdicts(libraries, own))
        # A wheel may hold a build for each of several torches, and load the one that fits.
        if verdicts and all(verdicts.values()) and not _is_plugin(record, libraries, verdicts):
            file, name = next(iter(verdicts.items()))
            found[package] = f"{file.name} needs {name}"
    return found


def _is_plugin(record: Path, libraries: List[Path], tied: Dict[Path, str]) -> bool:
    """Whether the package works without torch, as Open3D does beside its operators for torch."""
    about = record.with_name("METADATA").read_text("utf-8", "replace")
    modules = [file for file in libraries if _MODULE.search(file.name) and file not in tied]
    return bool(modules) and not _REQUIRES_TORCH.search(about)


def _verdicts(files: List[Path], own: List[ctypes.CDLL]) -> Iterator[Tuple[Path, str]]:
    """Yield each library that links to torch, with a name that it would not find."""
    for file in files:
        try:
            names = torch_names(file)
        except (OSError, ValueError, IndexError, struct.error):
            continue
        if names:
            yield file, next((n for n in names if not any(hasattr(one, n) for one in own)), "")
