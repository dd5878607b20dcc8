"""Unified diffs from the edits that the scanner attached to each hazard. All work is on bytes."""

import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from envsolve.kb.hazards import accepted, chosen_archs
from envsolve.kb.schema.sources import Rules
from envsolve.model import diffs
from envsolve.model.errors import InputError
from envsolve.model.project import Edit, Hazard
from envsolve.model.values import Toolchain, Value
from envsolve.probe.gpu_code import sm_of

if TYPE_CHECKING:
    from envsolve.scanning.originals import Originals


class PatchFile(Value, frozen=True):
    name: str
    diff: bytes
    path: str  # the file that it changes
    result: bytes


def make_patches(
    root: Path, hazards: Sequence[Hazard], toolchain: Toolchain, rules: Rules
) -> tuple[PatchFile, ...]:
    """Make a patch for each file that `hazards` edit, for `git apply` or `patch -p1 --binary`."""
    from envsolve.scanning.originals import Originals  # only reading a plan needs no scanner

    by_file: dict[str, list[Hazard]] = defaultdict(list)
    for hazard in hazards:
        if hazard.remedy == "patch":
            by_file[hazard.file].append(hazard)
    patches: list[PatchFile] = []
    originals = Originals(root)
    for path, found in sorted(by_file.items()):
        before, present = _read(originals, path, found)
        edits = {edit for hazard in found for edit in _needed(hazard, toolchain, rules)}
        after = _apply(before, sorted(edits), toolchain)
        # Where a patch was committed with the sources, another one has to start from those.
        before = before if after == present else present
        if after != before:
            slug = re.sub(r"[^A-Za-z0-9_.]+", "-", path)[-120:]
            name = f"{len(patches) + 1:02}-{slug}.patch"
            patches.append(PatchFile(name, diffs.between(before, after, path), path, after))
    return tuple(patches)


def _read(originals: "Originals", path: str, hazards: list[Hazard]) -> tuple[bytes, bytes]:
    """Return the file as it was scanned, and as setup will find it."""
    hint = "Run `envsolve resolve` again."
    try:
        working = (originals.root / path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path} to patch it: {error.strerror}", hint) from error
    data = originals.of(path, working)
    if any(hazard.checksum != zlib.crc32(data) for hazard in hazards):
        raise InputError(f"{path} has changed since it was scanned", hint)
    return data, originals.before_setup(path, working)


def _needed(hazard: Hazard, toolchain: Toolchain, rules: Rules) -> Sequence[Edit]:
    """Return the edits to make. Of an arch list, they replace what nvcc refuses, or the last."""
    if not any(edit.arch for edit in hazard.edits):
        return hazard.edits
    chosen = chosen_archs(hazard, toolchain)
    replaced = [a for a in chosen if not accepted(a, hazard, toolchain, rules)] or chosen[-1:]
    return [edit for edit in hazard.edits if edit.arch in replaced]


def _apply(data: bytes, edits: list[Edit], toolchain: Toolchain) -> bytes:
    fields = _fields(toolchain)
    pieces, done = [], 0
    for edit in edits:
        if edit.start >= done:  # otherwise it lies in text that an earlier edit has replaced
            text = re.sub(r"@[A-Z_]+@", lambda m: fields.get(m[0], m[0]), edit.text)
            pieces += [data[done : edit.start], text.encode("latin-1")]
            done = edit.end
    return b"".join([*pieces, data[done:]])


def _fields(toolchain: Toolchain) -> dict[str, str]:
    archs = toolchain.archs
    sms = sorted({sm_of(arch) for arch in archs})
    codes = [f"sm_{sm}" for sm in sms]
    if any(arch.endswith("+PTX") for arch in archs):
        codes.append(f"compute_{sms[0]}")
    # One -gencode value serves every GPU, so it fits wherever the authors' own value stood.
    code = codes[0] if len(codes) == 1 else f"[{','.join(codes)}]"
    return {
        "@GENCODE@": f"arch=compute_{sms[0]},code={code}",
        "@ARCH_LIST@": ";".join(archs),
        "@SMS@": ";".join(map(str, sms)),
        "@CAPABILITY@": str(divmod(sms[0], 10)),
        "@MAJOR@": str(sms[0] // 10),
        "@MINOR@": str(sms[0] % 10),
        "@STD@": str(max(toolchain.cxx_default, toolchain.cxx_min)),
    }
