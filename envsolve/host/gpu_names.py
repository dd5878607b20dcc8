"""From what people type for a GPU to its compute capability."""

import difflib
import re

from envsolve.kb import Knowledge
from envsolve.kb.schema.toolchain import GpuModel
from envsolve.model import lazy
from envsolve.model.errors import InputError
from envsolve.model.plan import Gpu

ONLY_NVIDIA = "envsolve serves NVIDIA GPUs only"
_CAPABILITY = lazy.compile(
    r"(?:(?:sm|compute|cc)[_ -]?(\d\d?)\.?(\d)[af]?|(\d\d?)\.(\d)[af]?|(\d\d?)(\d))"
    r"(?: ?\+ ?ptx|-real|-virtual)?"
)
_OTHER_MAKERS = lazy.compile(
    r"\b(amd|radeon|instinct|rocm|mi[ -]?\d\d+[ax]?|rx[ -]?\d{3,4}\w*|\d{4} ?xtx?|gfx\d\w+"
    r"|apple|mac(book|os)?|mps|metal|intel|arc|gaudi\d?|[xtnc]pu|ascend)\b"
    r"|^m[1-5]( ?(pro|max|ultra))?$"
)
_PACKAGING = lazy.compile(r"(?<![a-z0-9])\d+ ?g(i?b)?\b|sxm\d?|pci-?e|hbm\de?|max-?q|\((r|tm)\)")
# What stands around a name: in `nvidia-smi -L`, a MIG slice, a vGPU, Slurm's --gres, and a count.
_SURROUNDINGS = lazy.compile(
    r"^gpu \d+:|\((?!pascal|maxwell).*?\)|\b(mig[ -]?)?(\dc\.)?\dg\.\d+gb([+.-][\w.]+)*"
    r"|\bgrid\b|(?<=\d)d?x?-(\d-)?\d\d?[abcq]$|^(gres/)?gpu:|:\d+$"
    r"|^\d{1,4} ?[x\u00d7*] ?(?=[a-z]|\d{3})|[x\u00d7*] ?\d{1,2}$|^\d\d? (?=[a-z])"
)
_NUMBER = lazy.compile(r"\d+")
_NOISE = {"nvidia", "geforce", "tesla", "hgx", "gpu", "generation", "edition", "with", "design"}
_BRANDS = {"rtx", "gtx", "quadro"}
_VARIANTS = {
    *("laptop", "mobile", "notebook", "embedded", "ti", "super", "s", "gpus", "fe", "founders"),
    *("nvl", "oem", "v2", "dgx", "dgxs", "ls", "fhhl", "active", "mega", "mig"),
}
# NVIDIA gives one number to a workstation card in each generation, and tells them apart by these.
_SERIES = lazy.compile(r"Quadro (?=RTX)|(?<=RTX )(A(?=\d)|PRO )| Ada\b.*| Blackwell\b.*")


def gpus_named(text: str, knowledge: Knowledge) -> list[Gpu]:
    """Read one GPU, or capabilities with spaces between them, as in TORCH_CUDA_ARCH_LIST."""
    words = text.lower().split()
    several = len(words) > 1 and all(map(_CAPABILITY.fullmatch, words))
    return [gpu_named(name, knowledge) for name in (words if several else [text])]


def gpu_named(text: str, knowledge: Knowledge) -> Gpu:
    """Read a model (`RTX 3090`, `8x a100-sxm4-80gb`), a capability (`sm_86`) or a family."""
    typed = " ".join(text[:200].lower().split())
    if found := _CAPABILITY.fullmatch(typed):
        sm = int("".join(filter(None, found.groups())))
        if sm in knowledge.architectures:
            return Gpu(f"sm_{sm}", sm)
        if found[5] is None:
            known = ", ".join(f"sm_{n}" for n in sorted(knowledge.architectures))
            raise InputError(
                f"the knowledge base has no architecture sm_{sm}",
                f"It has {known}. For a newer one, run `envsolve kb update`.",
            )
    if _OTHER_MAKERS.search(typed):
        raise InputError(
            f"{text!r} is not an NVIDIA GPU, and {ONLY_NVIDIA}",
            "To plan for another machine, name its NVIDIA card, such as --gpu A100.",
        )
    family = [a for a in knowledge.architectures.values() if a.family.lower() == typed and a.cards]
    if family:
        return _only(text, {f"sm_{a.sm}": a.sm for a in family})
    for name in (typed, _SURROUNDINGS.sub(" ", typed.replace("_", " "))):
        if models := _models(name, knowledge):
            return _only(text, {model.name: model.sm for model in models})
    names = {_key(model.name, _NOISE): model.name for model in knowledge.gpus}
    near = [names[key] for key in difflib.get_close_matches(_key(typed, _NOISE), names, cutoff=0.7)]
    raise InputError(
        f"unknown GPU {text!r}" + (f"; the nearest known: {', '.join(near)}" if near else ""),
        "Give its compute capability instead, such as --gpu sm_86 "
        "(`nvidia-smi --query-gpu=compute_cap --format=csv` prints it).",
    )


def _models(name: str, knowledge: Knowledge) -> list[GpuModel]:
    number = _key(name, _NOISE | _VARIANTS | {"rtx"})
    same_number = [
        model
        for model in knowledge.gpus
        if number.isdecimal()
        and number in model.name
        and _key(_SERIES.sub("", model.name), _NOISE | {"rtx"}) == number
    ]
    if len({model.sm for model in same_number}) > 1:
        return same_number
    # Each pass forgets more words, so `Quadro RTX 6000` is matched before `6000` is tried.
    digits = set(_NUMBER.findall(name))
    likely = [
        (model, spelling)
        for model in knowledge.gpus
        for spelling in (model.name, *model.aliases)
        if not (first := _NUMBER.search(spelling)) or first[0] in digits
    ]
    for ignored in (_NOISE, _NOISE | _VARIANTS, _NOISE | _BRANDS, _NOISE | _BRANDS | _VARIANTS):
        key = _key(name, ignored)
        if models := [model for model, own in likely if key and _key(own, ignored) == key]:
            return models
    return []


def _only(text: str, sms: dict[str, int]) -> Gpu:
    if len(set(sms.values())) > 1:
        cards = {sm: min((n for n in sms if sms[n] == sm), key=len) for sm in sorted(sms.values())}
        choices = (n if n == f"sm_{sm}" else f"{n} (sm_{sm})" for sm, n in cards.items())
        raise InputError(
            f"GPU {text!r} could be any of: {', '.join(choices)}", "Pass one of these to --gpu."
        )
    name = min(sms, key=len)
    return Gpu(name, sms[name])


def _key(name: str, ignored: set[str]) -> str:
    words = re.findall(r"v2\b|[a-z]+|\d+", _PACKAGING.sub(" ", name.lower().replace("_", " ")))
    return "".join(word for word in words if word not in ignored)
