"""Hazards in the compiler flags and variables that a followed script passes to a build."""

import ast
import re
from collections.abc import Iterator

from msgspec.structs import replace

from envsolve.kb.hazards import standard_of
from envsolve.model import lazy
from envsolve.model.project import Edit, Hazard
from envsolve.probe.gpu_code import arch_name
from envsolve.scanning.builds.python.model import ROOT, BuildCall, Text, Trace, leaves
from envsolve.scanning.builds.toolchains import describe

STANDARD = lazy.compile(r"(?<![\w-])(?:--?std[= ]|/std:)(?:c|gnu)\+\+(98|03|0x|1[147yz]|2a)\b")
GENCODE = lazy.compile(r"arch=compute_(\d{2,3}[af]?),\s?code=(\[[\w,]+\]|\\?\"[\w,]+\\?\"|\w+)")
ARCH = lazy.compile(
    r"(?<![\w-])--?(?:arch|gpu-architecture|code|gpu-code)[= ](sm|compute)_(\d{2,3}[af]?)[\w,]*"
)
_JOINED = lazy.compile(r"--?[A-Za-z][\w=+.,:-]*( +[\w=+.,:/-]+)+")
_TOOLKIT = lazy.compile(r"(-[IL]|)(/usr/local/cuda[\d.-]*)(/.+|/?)")
_HOST_COMPILER = lazy.compile(r"(?:-ccbin|--compiler-bindir)[= ](\S+)")
_ARCH_OPTIONS = ("-arch", "--gpu-architecture", "-code", "--gpu-code")


def arch_of(digits: str) -> str:
    """Return `9.0a` for `90a`."""
    number = digits.rstrip("af")
    return arch_name(int(number)) + digits[len(number) :]


def _flags_of(call: BuildCall) -> tuple[list[Text], list[Text]]:
    """Return the flags for the host compiler and for nvcc."""
    given = call.arguments.get("extra_compile_args")
    if isinstance(given, dict):
        return _texts(given.get("cxx")), _texts(given.get("nvcc"))
    if given is not None:
        return _texts(given), _texts(given) if call.function == "CUDAExtension" else []
    arguments = call.arguments
    return _texts(arguments.get("extra_cflags")), _texts(arguments.get("extra_cuda_cflags"))


def _texts(value: object) -> list[Text]:
    return [item for item in leaves(value) if isinstance(item, Text)]


def flag_hazards(trace: Trace, calls: list[BuildCall]) -> list[Hazard]:
    """Return the flags' hazards: one for each architecture, until `merge_archs` joins them."""
    found = list(_exports(trace, any(c.function.startswith("load") for c in calls)))
    for number, call in enumerate(calls):
        host, device = _flags_of(call)
        group, jit = str(number), call.function.startswith("load")
        archs = [replace(hazard, symbol=group) for hazard in _archs(device, jit)]
        found += archs
        if not archs and isinstance(call.arguments.get("extra_compile_args"), dict):
            found += _ignored_list(device, trace)
        found += _toolkit_paths(call)
        found += _host_compiler(device)
        if call.function not in ("Extension", "Pybind11Extension"):
            for flag in (*host, *device):
                found += _standard(flag, flag in device)
                found += _joined(flag, jit)
    return list(dict.fromkeys(found))


def merge_archs(hazards: list[Hazard]) -> list[Hazard]:
    """Make one hazard of each list of architectures, since the whole list fits or does not."""
    lists: dict[tuple[str, str, bool], list[Hazard]] = {}
    for hazard in hazards:
        if hazard.archs:
            lists.setdefault((hazard.file, hazard.symbol, hazard.active), []).append(hazard)
    merged = [hazard for hazard in hazards if not hazard.archs]
    for parts in lists.values():
        parts.sort(key=lambda part: part.line)
        entries = dict.fromkeys((p.archs[0], p.spans[0] if p.spans else ()) for p in parts)
        words = [f"{arch} ({describe(spans)})" if spans else arch for arch, spans in entries]
        patchable = all(part.remedy == "patch" for part in parts)
        merged.append(
            replace(
                parts[0],
                rule=next((p.rule for p in parts if p.rule != "arch-ptx"), "arch-ptx"),
                symbol=", ".join(words),
                archs=tuple(arch for arch, _ in entries),
                spans=tuple(s for _, s in entries) if any(s for _, s in entries) else (),
                platform=parts[0].platform if len({p.platform for p in parts}) == 1 else "",
                remedy="patch" if patchable else "none",
                edits=tuple(sorted({edit for part in parts for edit in part.edits})),
            )
        )
    return list(dict.fromkeys(merged))


def _is_whole(flag: Text) -> bool:
    """Tell whether its expression gives this flag alone, and is not a string that gets split."""
    return not isinstance(flag.place.source.parents.get(flag.place.node), ast.Attribute)


def _rewrite(flag: Text, old: str, new: str, arch: str = "") -> list[Edit]:
    """Change `old` where it is written, or else the whole expression that computes the flag."""
    start, end = flag.place.span
    written = re.compile(re.escape(old).replace('"', r'\\*"') + r"(?!\w)")
    if matches := list(written.finditer(flag.place.source.raw, start, end)):
        return [Edit(match.start(), match.end(), new, arch) for match in matches]
    if not _is_whole(flag) or "/{" in flag:
        return []
    return [Edit(start, end, ascii(flag.replace(old, new)), arch)]


def _archs(flags: list[Text], jit: bool) -> Iterator[Hazard]:
    for before, flag in zip([None, *flags], flags, strict=False):
        found = []
        for match in GENCODE.finditer(flag):
            for digits in re.findall(r"sm_(\w+)", match[2]) or [match[1]]:
                arch = arch_of(digits if re.fullmatch(r"\d+[af]?", digits) else match[1])
                found.append((arch, "sm_" in match[2], _rewrite(flag, match[0], "@GENCODE@", arch)))
        for match in ARCH.finditer(flag):
            arch = arch_of(match[2])
            edits = _rewrite(flag, match[0], "-gencode=@GENCODE@", arch)
            found.append((arch, match[1] == "sm", edits))
        value = re.fullmatch(r"(sm|compute)_(\d{2,3}[af]?)", flag)
        if value and before and before in _ARCH_OPTIONS:
            arch = arch_of(value[2])
            edits = _rewrite(flag, flag, "@GENCODE@", arch)
            edits += _rewrite(before, before, "-gencode", arch)
            found.append((arch, value[1] == "sm", edits))
        for arch, native, edits in found:
            rule = "arch-ptx" if not native else "arch-flags-jit" if jit else "arch-flags"
            yield replace(flag.place.hazard(rule, "", edits), archs=(arch,))
        if "-arch=native" in flag:
            edits = _rewrite(flag, "-arch=native", "-gencode=@GENCODE@")
            yield flag.place.hazard("gpu-native-arch", "-arch=native", edits)


def _ignored_list(flags: list[Text], trace: Trace) -> list[Hazard]:
    """Return a hazard if an nvcc flag holds `arch`, since torch then passes no architecture."""
    root = trace.repo.tree.root.resolve().as_posix()
    guilty = [flag for flag in flags if "arch" in flag.replace(ROOT, root)]
    if not guilty or any(re.search(r"compute_|sm_\d|arch=all|^-arch$", flag) for flag in flags):
        return []
    for flag in (flags[0], *guilty):
        if isinstance(listed := flag.place.source.parents.get(flag.place.node), ast.List):
            start = flag.place.source.span(listed)[0] + 1
            edits = [Edit(start, start, '"-gencode=@GENCODE@", ')]
            return [flag.place.hazard("arch-list-ignored", guilty[0][:60], edits)]
    return []


def _standard(flag: Text, device: bool) -> Iterator[Hazard]:
    for match in STANDARD.finditer(flag):
        edits = _rewrite(flag, match[0], match[0][:-2] + "@STD@")
        yield flag.place.hazard("cxx-standard", match[0], edits)
        if device and standard_of(match[0]) >= 17:
            yield flag.place.hazard(f"nvcc-cxx{standard_of(match[0])}", match[0])


def _joined(flag: Text, jit: bool) -> Iterator[Hazard]:
    if not _JOINED.fullmatch(flag.strip()) or re.match(r"-[DIL]\S|-[\w-]+=-", flag.strip()):
        return
    source, node = flag.place.source, flag.place.node
    start, end = flag.place.span
    parent, written = source.parents.get(node), source.raw[start:end]
    edits = []
    if literal := re.fullmatch(r"""([fF]?)(["'])\s*([^"']*?)\s*\2""", written):
        gaps = re.finditer(r" +(?![^{]*})", literal[3])
        at, gap = start + literal.start(3), f"{literal[2]}, {literal[1]}{literal[2]}"
        edits = [Edit(at + match.start(), at + match.end(), gap) for match in gaps]
    if isinstance(parent, ast.Call) and getattr(parent.func, "attr", "") == "append" and edits:
        name_end = source.span(parent.func)[1]
        edits += [Edit(name_end - len("append"), name_end, "extend")]
        edits += [Edit(start, start, "["), Edit(end, end, "]")]
    elif not isinstance(parent, ast.List | ast.Tuple):
        edits = []
    yield flag.place.hazard("joined-flag-jit" if jit else "joined-flag", str(flag), edits)


def _host_compiler(flags: list[Text]) -> Iterator[Hazard]:
    for before, flag in zip(["", *flags], flags, strict=False):
        named = _HOST_COMPILER.fullmatch(f"{before} {flag}") or _HOST_COMPILER.fullmatch(flag)
        if named and _is_whole(flag) and re.fullmatch(r"/usr/.*|g(cc|\+\+)-[\d.]+", named[1]):
            value = f"{flag.removesuffix(named[1])!a} + " if flag != named[1] else ""
            edits = [Edit(*flag.place.span, value + _from_environment("CC", named[1]))]
            yield flag.place.hazard("host-compiler", named[1], edits)


def _toolkit_paths(call: BuildCall) -> Iterator[Hazard]:
    """Yield each path into the machine's toolkit, which would win over the environment's."""
    for value in _texts(call.arguments):
        if (named := _TOOLKIT.fullmatch(value)) and _is_whole(value):
            # Only the toolkit that setup shows as CUDAHOME is sure to have a lib64.
            home = "CUDAHOME" if re.match(r"/lib64/.", named[3]) else "CUDA_HOME"
            parts = [ascii(named[1]), _from_environment(home, named[2]), ascii(named[3])]
            edits = [Edit(*value.place.span, " + ".join(part for part in parts if part != "''"))]
            yield value.place.hazard("toolkit-path", named[2], edits)


def _from_environment(name: str, default: str) -> str:
    """Return an expression that works wherever it is put, whatever the script has imported."""
    return f'__import__("os").environ.get("{name}", {default!a})'


def _exports(trace: Trace, jit: bool) -> Iterator[Hazard]:
    for name, value in trace.exported.items():
        if not isinstance(value, Text):
            continue
        start, end = value.place.span
        if name == "TORCH_CUDA_ARCH_LIST":
            archs = re.findall(r"\d+\.\da?(?:\+PTX)?", value)
            for arch in archs:
                edits = [Edit(start, end, '"@ARCH_LIST@"', arch)]
                yield replace(value.place.hazard("arch-list", name, edits), archs=(arch,))
            if not archs and (value or not jit):  # an empty list means the GPUs in sight
                edits = [Edit(start, end, '"@ARCH_LIST@"')]
                rule = "arch-list" if value else "gpu-native-arch"
                yield value.place.hazard(rule, value[:60] or f"an empty {name}", edits)
        elif name in ("CC", "CXX", "CUDA_HOME", "CUDA_PATH") and not value.startswith("/{"):
            edits = [Edit(start, end, _from_environment(name, str(value)))]
            yield value.place.hazard("toolchain-variable", f"{name}={value}", edits)
