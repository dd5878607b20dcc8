"""Unified diffs from the edits that the scanner attached to each hazard. All work is on bytes."""

import io
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import diff_bytes, unified_diff
from pathlib import Path

from envsolve.kb import Knowledge
from envsolve.kb.hazards import accepted, chosen_archs, sm_of
from envsolve.model.errors import InputError
from envsolve.model.project import Edit, Hazard
from envsolve.model.values import Toolchain, Value
from envsolve.model.versions import arch_name
from envsolve.scanning.originals import Originals


class PatchFile(Value, frozen=True):
    name: str
    diff: bytes
    path: str  # the file that it changes
    result: bytes


def make_patches(
    root: Path, hazards: Sequence[Hazard], toolchain: Toolchain
) -> tuple[PatchFile, ...]:
    """One patch for each file that `hazards` edit, for `git apply` or `patch -p1 --binary`."""
    by_file: dict[str, list[Hazard]] = defaultdict(list)
    for hazard in hazards:
        if hazard.remedy == "patch":
            by_file[hazard.file].append(hazard)
    patches: list[PatchFile] = []
    originals = Originals(root)
    for path, found in sorted(by_file.items()):
        before, present = _read(originals, path, found)
        edits = {edit for hazard in found for edit in _needed(hazard, toolchain)}
        after = _apply(before, sorted(edits), toolchain)
        # Where a patch was committed with the sources, another one has to start from those.
        before = before if after == present else present
        if after != before:
            slug = re.sub(r"[^A-Za-z0-9_.]+", "-", path)[-120:]
            name = f"{len(patches) + 1:02}-{slug}.patch"
            patches.append(PatchFile(name, b"".join(_diff(path, before, after)), path, after))
    return tuple(patches)


def _read(originals: Originals, path: str, hazards: list[Hazard]) -> tuple[bytes, bytes]:
    """The file as it was scanned, and as setup will find it."""
    hint = "Run `envsolve resolve` again."
    try:
        working = (originals.root / path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path} to patch it: {error.strerror}", hint) from error
    data = originals.of(path, working)
    if any(hazard.checksum != zlib.crc32(data) for hazard in hazards):
        raise InputError(f"{path} has changed since it was scanned", hint)
    return data, originals.before_setup(path, working)


def _needed(hazard: Hazard, toolchain: Toolchain) -> Sequence[Edit]:
    """Of a list of architectures, only what nvcc refuses is replaced, or else the last one."""
    if not any(edit.arch for edit in hazard.edits):
        return hazard.edits
    chosen, rules = chosen_archs(hazard, toolchain), Knowledge().hazards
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
    archs = toolchain.arch_list or tuple(arch_name(sm) for sm in toolchain.sms)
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


def _diff(path: str, before: bytes, after: bytes) -> Iterator[bytes]:
    old, new = io.BytesIO(before).readlines(), io.BytesIO(after).readlines()
    for line in diff_bytes(unified_diff, old, new, _label(f"a/{path}"), _label(f"b/{path}")):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _label(path: str) -> bytes:
    """A file's name as git writes it: quoted if it holds odd bytes, with a tab after a space."""
    name = path.encode("utf-8", "surrogateescape")
    escaped = re.sub(rb'[\x00-\x1f"\\]', lambda m: b"\\%03o" % m[0][0], name)
    if escaped != name:
        return b'"' + escaped + b'"'
    return name + b"\t" if b" " in name else name
