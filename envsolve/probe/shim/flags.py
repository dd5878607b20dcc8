"""Fitting a compiler's arguments to the plan. Nothing here runs a program."""

import os
import re
from typing import List, Match, Optional, Sequence, Tuple

from .. import gpu_code
from .settings import PROGRESS, Settings

# In NVIDIA's place, or in one of the authors' own that is surely a toolkit.
TOOLKIT = re.compile(
    r"(?:(?<=-[IL])|(?<![\w./-]))(?:(?P<usual>/usr/local|/opt)/cuda[\d.-]*"
    r"|(?<![)}])~?(?:/[\w.-]+){0,12}/cuda(?:[-_/]?\d[\d.]*|(?=/bin/nvcc|/lib64)))(?![\w-])"
)
_STANDARD = re.compile(r"(--?std=|)((?:c|gnu)\+\+)(98|03|0x|1[147yz])")
_TORCH_HEADERS = re.compile(r"\btorch/(lib/)?include")
_GCC = re.compile(r"(.*-)?(g?cc|[gc]\+\+)(-[\d.]+)?")
_HOST_OPTIONS = ("-ccbin", "--compiler-bindir")
_QUESTIONS = {"--version", "-V", "--help", "-h", "--list-gpu-arch", "--list-gpu-code"}
_ONE_TARGET = {"-ptx", "--ptx", "-cubin", "--cubin", "-E", "--preprocess", "-M", "-MM"}


def fitted(program: str, words: Sequence[str], settings: Settings) -> List[str]:
    """Return the words with the plan's toolkit, standard and, for nvcc, targets."""
    result = _with_standard(program, words, settings.standard)
    if settings.nvcc:
        result = [_in_toolkit(word, settings) for word in result]
    if program == "nvcc" and result and _QUESTIONS.isdisjoint(result):
        result = _with_targets(result, settings)
    return result


def is_absent(path: str) -> bool:
    return not os.path.exists(os.path.expanduser(path))


def is_authors_toolkit(match: Match[str]) -> bool:
    """Tell whether a match of TOOLKIT is to be replaced. A repo may have a folder `cuda10`."""
    return bool(match["usual"]) or is_absent(match[0])


def _in_toolkit(word: str, settings: Settings) -> str:
    """Lead a path into the plan's toolkit, if that has what the path names."""
    match = None if word.startswith("-D") else TOOLKIT.search(word)
    if not match or not is_authors_toolkit(match):
        return word
    moved = settings.toolkit + word[match.end() :]
    is_planned = os.path.realpath(settings.nvcc) == os.path.realpath(match[0] + "/bin/nvcc")
    return word if is_planned or is_absent(moved) else word[: match.start()] + moved


def _with_standard(program: str, words: Sequence[str], torch_needs: int) -> List[str]:
    """Raise the C++ standard for torch's headers, and for the toolkit's."""
    if any(map(_TORCH_HEADERS.search, words)):
        least = torch_needs
    elif program == "nvcc":
        least = min(torch_needs, 17)
    else:
        return list(words)
    result = []
    for before, word in zip(["", *words], words):
        match = _STANDARD.fullmatch(word)
        if match and (match[1] or before in ("-std", "--std")):
            given = {"14": 14, "1y": 14, "17": 17, "1z": 17}.get(match[3], 11)
            if given < least:
                word = f"{match[1]}{match[2]}{least}"
        result.append(word)
    return result


def _with_targets(words: List[str], settings: Settings) -> List[str]:
    others, given = gpu_code.split_targets(words)
    planned = gpu_code.gencodes(settings.archs)
    buildable = [target for target in given if target.is_known(settings.nvcc_sms)]
    kept = gpu_code.of_use(buildable, planned, settings.sms, settings.isolated)
    if not os.environ.get(PROGRESS):  # the user's own build may be meant for other GPUs too
        named = re.findall(r"\d+\.\d", os.environ.get("TORCH_CUDA_ARCH_LIST", ""))
        sms = [*settings.sms, *map(gpu_code.sm_of, named)]
        kept = gpu_code.of_use(buildable, planned, sms, settings.isolated) or buildable
    if _ONE_TARGET.isdisjoint(others):
        kept += gpu_code.lacking(kept, planned, settings.sms, settings.isolated)
        flags = list(map(str, kept))
    else:
        flags = [f"-arch={target.code}" for target in (kept or planned)[:1]]
    return words if given and kept == given else others + flags


def with_own_targets(
    words: Sequence[str], written: Sequence[str], settings: Settings
) -> Optional[List[str]]:
    """Return `words` with the `written` targets, if those ask for what a planned GPU lacks.

    A package may hold kernels for Hopper alone, and never call them on another GPU.
    """
    others, now = gpu_code.split_targets(words)
    given = gpu_code.split_targets(written)[1]
    if not given or set(now) <= set(given):
        return None
    for target in given:
        special = target.code.endswith(("a", "f")) or gpu_code.sm_of(target.code) > min(
            settings.sms
        )
        if not (special and target.is_known(settings.nvcc_sms)):
            return None
    return others + list(map(str, given))


def split_host_compiler(words: Sequence[str]) -> Tuple[List[str], str]:
    """Return nvcc's words without -ccbin, and the last value of that."""
    others, host, rest = [], "", iter(words)
    for word in rest:
        option, _, value = word.partition("=")
        if option in _HOST_OPTIONS:
            host = value or next(rest, "")
        else:
            others.append(word)
    return others, host


def is_other_compiler(host: str) -> bool:
    """Tell whether a -ccbin names something that the plan's gcc cannot replace, such as mpicxx."""
    if os.path.isdir(host) or (os.path.dirname(host) and is_absent(host)):
        return False
    return bool(host) and not _GCC.fullmatch(os.path.basename(host))
