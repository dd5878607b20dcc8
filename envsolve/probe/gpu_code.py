"""GPU architectures: how tools spell them, and which GPUs run the code for each.

An `sm` is a number such as 86. An `arch` is a name as in TORCH_CUDA_ARCH_LIST: 8.6, 9.0a, 7.5+PTX.

NVIDIA does not document the layout of a fat binary; real builds hold `read` against cuobjdump.
"""

import re
import struct
from typing import Container, List, NamedTuple, Sequence, Set, Tuple, Union

_HEADER = re.compile(rb"\x50\xed\x55\xba\x01\x00\x10\x00")  # magic, version 1, 16 bytes long
_PTX, _NATIVE = 1, 2
_TARGET = re.compile(r"arch=compute_\w+,code=sm_(\d+[af]?)")


def arch_name(sm: int) -> str:
    """Return `8.6` for 86."""
    return f"{sm // 10}.{sm % 10}"


def sm_of(arch: str) -> int:
    """Return 86 for `8.6`, `8.6+PTX` or `sm_86`."""
    return int(re.sub(r"\D", "", arch))


def sms_in(flags: str) -> Tuple[int, ...]:
    """Return the GPUs that nvcc's flags give native code for."""
    return tuple(sorted({int(sm) for sm in re.findall(r"code=sm_(\d+)", flags)}))


def gencode_flags(archs: Sequence[str]) -> List[str]:
    """Return nvcc's flags for an arch list."""
    native, virtual = [], []
    for arch in archs:
        number = arch.replace(".", "").replace("+PTX", "")
        native.append(f"-gencode=arch=compute_{number},code=sm_{number}")
        if arch.endswith("+PTX"):
            virtual.append(f"-gencode=arch=compute_{number},code=compute_{number}")
    return native + virtual


def filled(template: str, archs: Sequence[str]) -> str:
    """Put an arch list into a variable's value, in each spelling that builds ask for."""
    sms = [sm_of(arch) for arch in archs]
    spellings = {
        "{arch_list}": archs,  # 8.6;12.0
        "{archs}": archs,
        "{sms}": [str(sm) for sm in sms],  # 86;120
        "{families}": [str(major * 10) for major in sorted({sm // 10 for sm in sms})],  # 80;120
    }
    for field, words in spellings.items():
        template = template.replace(field, ";".join(words))
    return template


def runs(
    arch: Union[int, str], sm: int, *, ptx: bool = False, isolated: Container[int] = ()
) -> bool:
    """Tell whether code for `arch` (86, "8.6", "9.0a") runs on the GPU `sm`.

    Native code runs on later GPUs of its major, bar `isolated` ones, and PTX on any later GPU.
    Code for `9.0a` runs on that GPU alone, and code for `12.0f` never leaves its major.
    """
    built = sm_of(str(arch))
    if built >= sm or "a" in str(arch):
        return built == sm
    shared = built // 10 == sm // 10 and built not in isolated and sm not in isolated
    return shared or (ptx and "f" not in str(arch))


def narrowed(words: List[str], sms: List[int]) -> List[str]:
    """Drop nvcc's native targets that no GPU runs, if one is left that does."""
    targets = {}
    for place, word in enumerate(words):
        option, _, value = word.partition("=")
        span = (place,) if value else (place, place + 1)
        found = _TARGET.fullmatch(value or "".join(words[place + 1 :][:1]))
        if found and option in ("-gencode", "--generate-code"):
            targets[span] = any(runs(found[1], sm) for sm in sms)
    useless = {place for span, useful in targets.items() if not useful for place in span}
    return [w for place, w in enumerate(words) if place not in useless or not any(targets.values())]


class Targets(NamedTuple):
    native: Set[int]
    ptx: Set[int]

    def runs_on(self, sm: int, isolated: Container[int] = ()) -> bool:
        held = self.native | self.ptx
        return any(runs(n, sm, ptx=n in self.ptx, isolated=isolated) for n in held)

    def __str__(self) -> str:
        names = [f"sm_{n}" for n in sorted(self.native)] + [f"PTX {n}" for n in sorted(self.ptx)]
        return ", ".join(names)


def read(data: bytes) -> Targets:
    """Return the targets of every fat binary in a compiled file."""
    code = Targets(set(), set())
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
