"""From what people type for a GPU to its compute capability."""

import difflib
import re

from envsolve.errors import InputError
from envsolve.kb import Knowledge
from envsolve.kb.schema.toolchain import GpuModel
from envsolve.plan import Gpu

_CAPABILITY = re.compile(
    r"(?:sm|compute)[_ -]?(\d{1,2})\.?(\d)[af]?|(\d{1,2})\.(\d)[af]?|(\d\d?)(\d)"
)
_PACKAGING = re.compile(r"(?<![a-z0-9])\d+ ?g(i?b)?\b|sxm\d?|pci-?e|hbm\de?|max-?q|\((r|tm)\)")
_NOISE = {"nvidia", "geforce", "tesla", "hgx", "gpu", "generation", "edition", "with", "design"}
_BRANDS = {"rtx", "gtx", "quadro"}
_VARIANTS = {
    *("laptop", "mobile", "notebook", "embedded", "ti", "super"),
    *("nvl", "oem", "v2", "dgxs", "ls", "fhhl", "active"),
}


def gpu_named(text: str, knowledge: Knowledge) -> Gpu:
    """A model (`RTX 3090`, `a100-sxm4-80gb`) or a capability (`sm_86`, `8.6`)."""
    if found := _CAPABILITY.fullmatch(text.strip().lower()):
        sm = int("".join(filter(None, found.groups())))
        if sm in knowledge.architectures:
            return Gpu(f"sm_{sm}", sm)
        if found[5] is None:
            known = ", ".join(f"sm_{n}" for n in sorted(knowledge.architectures))
            raise InputError(
                f"the knowledge base has no architecture sm_{sm}",
                f"It has {known}. For a newer one, run `envsolve kb update`.",
            )
    # Each pass forgets more words, so `Quadro RTX 6000` is matched before `6000` is tried.
    for ignored in (_NOISE, _NOISE | _VARIANTS, _NOISE | _BRANDS, _NOISE | _BRANDS | _VARIANTS):
        wanted = _key(text, ignored)
        models = [
            model
            for model in knowledge.gpus
            if wanted and any(_key(n, ignored) == wanted for n in (model.name, *model.aliases))
        ]
        if models:
            return _only(text, models)
    names = {_key(model.name, _NOISE): model.name for model in knowledge.gpus}
    near = [names[key] for key in difflib.get_close_matches(_key(text, _NOISE), names, cutoff=0.7)]
    raise InputError(
        f"unknown GPU {text!r}" + (f"; the nearest known: {', '.join(near)}" if near else ""),
        "Give its compute capability instead, such as --gpu sm_86 "
        "(`nvidia-smi --query-gpu=compute_cap --format=csv` prints it).",
    )


def _only(text: str, models: list[GpuModel]) -> Gpu:
    if len({model.sm for model in models}) > 1:
        choices = ", ".join(f"{model.name} (sm_{model.sm})" for model in models)
        raise InputError(f"GPU {text!r} could be any of: {choices}", "Pass one of these to --gpu.")
    model = min(models, key=lambda m: len(m.name))
    return Gpu(model.name, model.sm)


def _key(name: str, ignored: set[str]) -> str:
    words = re.findall(r"v2\b|[a-z]+|\d+", _PACKAGING.sub(" ", name.lower().replace("_", " ")))
    return "".join(word for word in words if word not in ignored)
