"""Which GPUs run a piece of compiled code.

NVIDIA does not document the layout of a fat binary; real builds hold `read` against cuobjdump.
"""

import re
import struct
from typing import Container, List, NamedTuple, Set

_HEADER = re.compile(rb"\x50\xed\x55\xba\x01\x00\x10\x00")  # magic, version 1, 16 bytes long
_PTX, _NATIVE = 1, 2
_TARGET = re.compile(r"arch=compute_\w+,code=sm_(\d+[af]?)")


def runs(arch: object, sm: int, *, ptx: bool = False, isolated: Container[int] = ()) -> bool:
    """Whether code for `arch` (86, "8.6", "9.0a") runs on the GPU `sm`.

    Native code runs on later GPUs of its major, bar `isolated` ones, and PTX on any later GPU.
    Code for `9.0a` runs on that GPU alone, and code for `12.0f` never leaves its major.
    """
    built = int(re.sub(r"\D", "", str(arch)))
    if built >= sm or "a" in str(arch):
        return built == sm
    shared = built // 10 == sm // 10 and built not in isolated and sm not in isolated
    return shared or (ptx and "f" not in str(arch))


def narrowed(words: List[str], sms: List[int]) -> List[str]:
    """nvcc's arguments without the native targets that no GPU runs, if one is left that does."""
    targets = {}
    for place, word in enumerate(words):
        option, _, value = word.partition("=")
        span = (place,) if value else (place, place + 1)
        found = _TARGET.fullmatch(value or "".join(words[place + 1 :][:1]))
        if found and option in ("-gencode", "--generate-code"):
            targets[span] = any(runs(found[1], sm) for sm in sms)
    useless = {place for span, useful in targets.items() if not useful for place in span}
    return [w for place, w in enumerate(words) if place not in useless or not any(targets.values())]


class Code(NamedTuple):
    native: Set[int]
    ptx: Set[int]

    def runs_on(self, sm: int, isolated: Container[int] = ()) -> bool:
        held = self.native | self.ptx
        return any(runs(n, sm, ptx=n in self.ptx, isolated=isolated) for n in held)

    def __str__(self) -> str:
        names = [f"sm_{n}" for n in sorted(self.native)] + [f"PTX {n}" for n in sorted(self.ptx)]
        return ", ".join(names)


def read(data: bytes) -> Code:
    code = Code(set(), set())
    for header in _HEADER.finditer(data):
        at = header.end() + 8
        end = min(len(data), at + int.from_bytes(data[header.end() : at], "little"))
        while at + 32 <= end:
            kind, _, header_size, size, sm = struct.unpack_from("<HHIQ12xI", data, at)
            if header_size < 32:
                break
            if kind in (_PTX, _NATIVE):
                (code.ptx if kind == _PTX else code.native).add(sm)
            at += header_size + size
    return code
