"""What the words around a command say of it: that it is optional, or for another machine.

All take text in lower case, without markup.
"""

import re
from typing import Literal

from envsolve.model import lazy

Platform = Literal["", "linux", "windows", "other"]

_LINUX = lazy.compile(r"linux|ubuntu|centos|debian|unix|\bwsl")
_WINDOWS = lazy.compile(r"windows|\bwin(32|64|1[01])?\b|msys|mingw|cygwin")
_APPLE = lazy.compile(r"\bmac(s|os|book)?\b|\bos ?x\b|darwin|bsd|apple|\bmps\b|\bmlx\b")
_OTHER_GPU = lazy.compile(
    r"rocm|\b(amd|hip|npus?|xpu|tpus?|mlu|musa|ascend|directml|intel (arc|gpus?))\b"
    r"|\b(dpcpp|sycl|oneapi)\b"
)
_NO_GPU = lazy.compile(
    r"\b(only|for|on) cpu\b|\bcpu([ -](only|version|users?)|\W{0,3}(md|rst|sh|ps1|bat)?$)"
    r"|\b(no|without|non)[ -](a )?(cuda|gpu)"
)
_NVIDIA = lazy.compile(r"cuda|nvidia|\bcu\d")
# A sentence is about one platform if it starts so. Elsewhere, it may only remark on it.
_ADDRESSED = lazy.compile(
    r"\W*(\d+\W+)?((or|and|note|but)\W+)?(for|on|if you( are|'re)? ?(on|use|using|have|run\w*))"
    r" [^,:]{1,50}|.{0,80}\bon \w+( \w+)?:$"
)
_MAX_LABEL_WORDS = 5

_OPTIONAL = lazy.compile(
    r"optional|^\W*(or\b|alternatively|otherwise)|\bfor (develop\w+|visuali[sz]ation|testing)"
    r"|only (needed|required|necessary|for|if)|not recommend|可选"
)
_CONDITION = lazy.compile(
    r"^\W{0,5}if |(^|[.,;:(] ?)\W{0,5}(if (you|your|the|it|there|using|needed)\b|to use"
    r"|to also|when using)|in case"
    r"|\bif you (also )?(want|need|wish|plan|intend|would|'d|encounter|meet|face|get|run into)"
    r"\b(?! and|\W{0,3}$)"
)
# A condition that holds for everyone who gets a plan, and one that has its answer elsewhere.
_WITH_GPU = lazy.compile(
    r"(have|use|using|with|on|enable|build) (an? )?(local |nvidia )?(gpu|cuda)s?\b(?! ?[<>=\d])"
)
_WITHOUT_DOCKER = lazy.compile(r"(\bnot|n't|cannot|without)\b[\w ]{0,25} docker")
_DENIED = lazy.compile(r"\b(no|not|cannot|without|errors?)\b|n't")
_OTHER_WAY = lazy.compile(
    r"^\W*(or\b|alternatively|otherwise)|docker"
    r"|\b(if|in case)\b.{0,80}\b(fail|error|problem|trouble|not work|encounter)"
)
_ANSWERED = lazy.compile(r"\b(see|refer|check|visit|contact|(an|github) issue|try)\b")
_SIDE_SECTION = lazy.compile(
    r"optional|可选|viewer|visuali[sz]|\bgui\b|tensorrt|\bonnx|deploy|\bweb ?ui|jetson|colab"
    r"|debug|\(alternative|\bissues\b"
)
_OPTION = lazy.compile(
    r"^\W*(?:\d+\W+)?(?:option|method|way|approach|choice|alternative|方[法式案])"
    r" ?#?([1-9a-f一二三])\b"
)
_ONE_GPU = lazy.compile(r"hopper|blackwell|\b(g?[hb][128]00s?|(rtx ?)?50[6-9x]0|50[ -]series)\b")
_ADVISES_AGAINST = lazy.compile(
    r"\b(do not|don't|never|avoid|not recommend\w*|instead of|rather than|no need)\b[^,.;:]*$"
)
_FOR_DEVELOPERS = lazy.compile(r"dev(elop\w*)?|test(s|ing)?|docs?|lint\w*|style|quality|ci")
_DOWNLOADS = lazy.compile(r"download|fetch|get[_-]\w*(data|model|weight|ckpt|pretrain)")


def platform_named(text: str) -> Platform:
    """The one kind of machine that `text` names, if it names one."""
    if _NO_GPU.search(text) and "gpu" not in _NO_GPU.sub("", text):
        return "" if _NVIDIA.search(_NO_GPU.sub("", text)) else "other"
    if _OTHER_GPU.search(text):
        return "" if _NVIDIA.search(text) else "other"
    if _WINDOWS.search(text) and not re.search(r"\bwsl", text):
        return "" if _LINUX.search(text) else "windows"
    if names_linux(text) or re.fullmatch(r"\W*(cuda|gpu|nvidia|x86_64)\W*", text):
        return "linux"
    return "other" if _APPLE.search(text) else ""


def platform_of_file(path: str) -> Platform:
    return platform_named(re.sub(r"[\W_]", " ", path.rpartition("/")[2].lower()))


def names_linux(text: str) -> bool:
    return bool(_LINUX.search(text))


def is_for_other_gpu(path: str) -> bool:
    return bool(_OTHER_GPU.search(path.replace("_", " ")))


def platform_addressed(text: str, *, label: bool = False) -> Platform:
    """The machine that a heading (a `label`), a comment or an introduction is meant for."""
    if label or len(text.split()) <= _MAX_LABEL_WORDS:
        return "" if "tested" in text else platform_named(text)
    addressed = _ADDRESSED.match(text)
    return platform_named(addressed[0]) if addressed else ""


def introduces(sentence: str, written: str) -> bool:
    """Whether a whole sentence leads to the commands under it, and has none of its own."""
    points = re.search(r"follow|below|\bthis\b", sentence)
    return bool(points or (re.search(r"\b(install|run)\b", sentence) and "`" not in written))


def tells_what_to_do(remark: str) -> bool:
    return bool(re.search(r"\b(use|add|need|skip|omit|drop|replace|see|also|too)\b", remark))


def is_for_one_gpu(text: str, *, label: bool = False) -> bool:
    """Whether it is meant for the newest cards alone, as "For Hopper GPUs" is."""
    addressed = _ADDRESSED.match(text)
    short = label or len(text.split()) <= _MAX_LABEL_WORDS
    cards = text if short else addressed[0] if addressed else ""
    return bool(_ONE_GPU.search(cards)) and not re.search(r"test|ampere|ada\b|a100|[34]090", cards)


def names_purpose(text: str) -> bool:
    """Whether it says what a step is for, and that is not the repo's main use."""
    purpose = re.match(
        r"\W*(for|to (enable|speed|accelerate|support)) [^,:]*", text.split(". ")[-1]
    )
    main = r"install|setup|depend|environ|train|infer|example|cuda|gpu|nvidia|linux|ubuntu|cu\d"
    return bool(purpose and not re.search(rf"{main}|\b(this|our|most|all|pip|conda)\b", purpose[0]))


def advises_against(before: str) -> bool:
    """Whether the words before a command in a sentence say not to run it."""
    return bool(_ADVISES_AGAINST.search(before))


def is_for_users(extra: str) -> bool:
    """Whether an extra is neither for the repo's developers nor for another kind of machine."""
    return not _FOR_DEVELOPERS.fullmatch(extra) and platform_of_file(extra) != "other"


def says_optional(text: str, *, of_itself: bool = False) -> bool:
    """Whether it calls the next commands optional, or with `of_itself` those within it."""
    if _OPTIONAL.search(text):
        return True
    holds = (_WITH_GPU.search(text) and not _DENIED.search(text)) or _WITHOUT_DOCKER.search(text)
    answered = not of_itself and _ANSWERED.search(text) and not text.endswith(":")
    return bool(_CONDITION.search(text)) and not (holds or answered)


def offers_other_way(text: str) -> bool:
    """Whether it offers another way to a needed thing, rather than a thing to do without."""
    return bool(_OTHER_WAY.search(text)) and "optional" not in text


def is_condition(text: str) -> bool:
    """Whether it only says which runs need a step, as "If DCN is used" does."""
    if is_for_one_gpu(text):
        return False
    return bool(_CONDITION.search(text)) and not (_OPTIONAL.search(text) or is_side_section(text))


def is_side_section(title: str) -> bool:
    """Whether a part of the instructions is for something that the paper's scripts do without."""
    in_container = "docker" in title and not re.search(r"conda|pip|source|without|local", title)
    return in_container or bool(_SIDE_SECTION.search(title))


def option_number(text: str) -> int:
    """Return 1 for "Option A" or "Method 1", 2 for any later one, and 0 for other text."""
    option = _OPTION.match(text)
    return 0 if not option else 1 if option[1] in "1a一" else 2


def downloads(name: str) -> bool:
    return bool(_DOWNLOADS.search(name.lower()))
