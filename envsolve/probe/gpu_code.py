"""GPU architectures: how tools spell them, and which GPUs run the code for each.

An `sm` is a number such as 86. An `arch` is a name as in TORCH_CUDA_ARCH_LIST: 8.6, 9.0a, 7.5+PTX.

NVIDIA does not document the layout of a fat binary; real builds hold `read` against cuobjdump.
"""

import re
import struct
from typing import Container, List, NamedTuple, Sequence, Set, Tuple, Union

_HEADER = re.compile(rb"\x50\xed\x55\xba\x01\x00\x10\x00")  # magic, version 1, 16 bytes long
_PTX, _NATIVE = 1, 2
_TARGET_OPTION = re.compile(
    r"-(?:-generate-code|gencode|(-gpu-architecture|arch)|(-gpu-code|code))(?:[= ](.*))?"
)
_TARGET_NAME = re.compile(r"\b(?:compute|sm|lto)_\d+[af]?(?![\w.])")


def arch_name(sm: int) -> str:
    """Return `8.6` for 86."""
    return f"{sm // 10}.{sm % 10}"


def sm_of(arch: str) -> int:
    """Return 86 for `8.6`, `8.6+PTX` or `sm_86`."""
    return int(re.sub(r"\D", "", arch))


def sms_in(flags: str) -> Tuple[int, ...]:
    """Return the GPUs that nvcc's flags give native code for."""
    return tuple(sorted({int(sm) for sm in re.findall(r"code=sm_(\d+)", flags)}))


class Gencode(NamedTuple):
    """One thing that nvcc is to make."""

    virtual: str  # compute_86
    code: str  # sm_86, or compute_86 for PTX

    def __str__(self) -> str:
        return f"-gencode=arch={self.virtual},code={self.code}"

    @property
    def is_ptx(self) -> bool:
        return self.code.startswith("compute")

    def is_known(self, nvcc_sms: Container[int]) -> bool:
        return sm_of(self.virtual) in nvcc_sms and sm_of(self.code) in nvcc_sms

    def runs_on(self, sm: int, isolated: Container[int]) -> bool:
        return runs(self.code, sm, ptx=self.is_ptx, isolated=isolated)


_UNKNOWN = Gencode("compute_0", "sm_0")  # `native`, `all`, or a name that is misspelt


def gencodes(archs: Sequence[str]) -> List[Gencode]:
    """Return the targets of an arch list."""
    native, virtual = [], []
    for arch in archs:
        number = arch.replace(".", "").replace("+PTX", "")
        native.append(Gencode(f"compute_{number}", f"sm_{number}"))
        if arch.endswith("+PTX"):
            virtual.append(Gencode(f"compute_{number}", f"compute_{number}"))
    return native + virtual


def gencode_flags(archs: Sequence[str]) -> List[str]:
    """Return nvcc's flags for an arch list."""
    return list(map(str, gencodes(archs)))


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


def split_targets(words: Sequence[str]) -> Tuple[List[str], List[Gencode]]:
    """Return nvcc's words without -gencode, -arch and -code, and the targets that those name."""
    others, targets, rest = [], [], iter(words)
    arch, codes = "", []
    for word in rest:
        option = _TARGET_OPTION.fullmatch(word)
        if not option:
            others.append(word)
            continue
        names = _TARGET_NAME.findall(option[3] or next(rest, ""))
        if option[1] and names:
            arch = names[0]
        elif option[2] and names:
            codes += names
        else:
            targets += [Gencode(names[0], code) for code in names[1:]] or [_UNKNOWN]
    if arch or codes:  # -arch=sm_86 alone is short for -arch=compute_86 -code=sm_86,compute_86
        virtual = "compute_" + (arch or codes[0]).partition("_")[2]
        targets += [Gencode(virtual, code) for code in codes or (arch, virtual)]
    return others, list(dict.fromkeys(targets))


def of_use(
    given: List[Gencode], planned: List[Gencode], sms: Sequence[int], isolated: Container[int]
) -> List[Gencode]:
    """Return those that are planned or that a GPU runs. PTX goes where its native code does."""
    useful = [t for t in given if any(t.runs_on(sm, isolated) for sm in sms)]
    with_native = {t.virtual for t in given if not t.is_ptx}
    dropped = with_native - {t.virtual for t in useful if not t.is_ptx}
    return [t for t in given if t in planned or (t in useful and t.virtual not in dropped)]


def lacking(
    given: List[Gencode], planned: List[Gencode], sms: Sequence[int], isolated: Container[int]
) -> List[Gencode]:
    """Return the planned targets of each GPU that has no native code among `given`."""
    native = [target for target in given if not target.is_ptx]
    unserved = [sm for sm in sms if not any(t.runs_on(sm, isolated) for t in native)]
    wanted = (t for t in planned if any(t.runs_on(sm, isolated) for sm in unserved))
    return [target for target in wanted if target not in given]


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
