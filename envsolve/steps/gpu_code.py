"""Which GPUs a compiled library holds code for, read from its fat binaries. Written by envsolve.

NVIDIA does not document the layout; envsolve's real builds hold this reader against cuobjdump.
"""

import re
import struct
from typing import NamedTuple, Set

_HEADER = re.compile(rb"\x50\xed\x55\xba\x01\x00\x10\x00")  # magic, version 1, 16 bytes long
_PTX, _NATIVE = 1, 2


class Code(NamedTuple):
    native: Set[int]
    ptx: Set[int]

    def runs_on(self, sm: int) -> bool:
        return any(n // 10 == sm // 10 and n <= sm for n in self.native) or any(
            n <= sm for n in self.ptx
        )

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
