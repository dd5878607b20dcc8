"""The commands that build a package again, to suit the package and where it came from."""

import re
from collections.abc import Mapping

from envsolve.kb import Knowledge
from envsolve.kb.schema.packages import CompanionPackage
from envsolve.model.plan.builds import Pip
from envsolve.model.requirements import FAMILY
from envsolve.model.versions import admits
from envsolve.repair.diagnosis.commands import Commands, comment, one_of
from envsolve.repair.diagnosis.packages import Installs, frames, module_at
from envsolve.repair.diagnosis.stream import Hit
from envsolve.scanning.dependencies.names import Names
from envsolve.setup.commands import pip_build
from envsolve.solver.packages.requirements import companion_named

_AFRESH = ["--force-reinstall", "--no-deps", "--no-cache-dir"]
_PAIRED = FAMILY[1:]
_TORCH = """$(python -c "import torch; print(torch.__version__.partition('+')[0])")"""


def fields(
    hit: Hit, known: Mapping[str, str], installs: Installs, commands: Commands, kb: Knowledge
) -> dict[str, str]:
    """Return the commands that a signature's advice may name.

    `rebuild` compiles what failed at the hit, and `reinstall` takes a wheel if one fits.
    `unisolated` repeats the failed install without isolation. `obtain` gets an absent package.
    """
    module = _module(hit, kb)
    companion = _companion(module, kb)
    if companion:
        switches = [commands.export(name, "TRUE") for name in companion.no_download]
        rebuild = "\n".join([*switches, commands.pip([*_AFRESH, *_from_source(companion)])])
    elif module in _PAIRED:
        rebuild = _pair(module, known, commands, kb)
    else:
        rebuild = _other(module, commands)
    ways = [_page(companion.name, known, commands, kb) if companion else [], rebuild.splitlines()]
    if installs.requirement:
        unisolated = commands.pip(["--no-build-isolation", installs.requirement])
    else:
        place = "URL" if installs.origin == "git" else "folder"
        unisolated = f"# With the package's {place} in place of the dot:\n"
        unisolated += commands.pip(["--no-build-isolation", "."])
    found = {"rebuild": rebuild, "reinstall": one_of(ways), "unisolated": unisolated}
    if module:
        found["culprit"] = companion.name if companion else module
    if companion or module in _PAIRED:
        found["obtain"] = commands.pip(_from_source(companion)) if companion else rebuild
    return found


def _other(module: str, commands: Commands) -> str:
    if not module:
        build = " ".join(["python", "-m", *pip_build(Pip(path=".", editable=True))])
        told = "# In the extension's folder, delete build/ and the compiled files, then:"
        return f"{told}\n{build} ."
    words = [*_AFRESH, "--no-build-isolation"]
    if listed := Names().by_module.get(module):
        source = [listed.url] if listed.url else ["--no-binary", listed.name, listed.name]
        return commands.pip([*words, *source])
    told = f"# Install {module} again from where it came, with its name or its folder as SOURCE:"
    return f"{told}\n" + comment(commands.pip([*words, "--no-binary=:all:", "SOURCE"]))


def _module(hit: Hit, kb: Knowledge) -> str:
    """Return the installed module at fault. torch is in every such traceback, and is not."""
    named = re.findall(r"(?:[/\\]|named '|from '|operator )(\w+)(?=[/\\.':])", hit.text)
    suspects = (n for n in named if _companion(n, kb) or n in _PAIRED)
    on_line = [module_at(hit.text), *suspects]
    if not module_at(hit.text) and re.search(r"\.(so|pyd): undefined", hit.text):
        return ""  # a library outside site-packages: the repo's own
    inner = [module_at(path) for path in frames(hit) if not re.search(r"ctypes|importlib", path)]
    return next((name for name in (*filter(None, on_line), *inner) if name != "torch"), "")


def _companion(module: str, kb: Knowledge) -> CompanionPackage | None:
    """Return the companion that a module such as flash_attn_2_cuda belongs to."""
    top = re.sub(r"(_\d)?_cuda$", "", module)
    owns = (c for c in kb.companions if module and c.module.partition(".")[0] == top)
    named = companion_named(module.replace("_", "-").lower(), kb) if module else None
    return next((c for c in (*owns, named) if c and c.route in ("sdist", "git")), None)


def _from_source(companion: CompanionPackage) -> list[str]:
    if companion.route == "git":
        return ["--no-build-isolation", "git+" + companion.git.replace("@{ref}", "")]
    return ["--no-build-isolation", "--no-binary", companion.name, companion.name]


def _pair(module: str, known: Mapping[str, str], commands: Commands, kb: Knowledge) -> str:
    """Return commands for the torchvision or torchaudio that was made for this torch."""
    torch = kb.torches.get(known.get("torch", ""))
    if torch and (version := getattr(torch, module)):
        return commands.pip([*_AFRESH, f"{module}=={version}"])
    return (
        "# From the index that torch came from:\n"
        f'python -m pip uninstall -y {module}\npython -m pip install {module} "torch=={_TORCH}"'
    )


def _page(name: str, known: Mapping[str, str], commands: Commands, kb: Knowledge) -> list[str]:
    """Return the command for its makers' wheel or, if torch is not known, where to look."""
    pages = [page for page in kb.pages if name in page.versions and not page.same_release]
    torch, cuda = known.get("torch"), known.get("torch_cuda", "")
    for page in pages:
        if torch and admits(page.torch, torch) and cuda in page.cudas:
            url = page.url.format(cuda="cu" + cuda.replace(".", ""), torch=torch)
            return [commands.pip([*_AFRESH, "--no-index", "--find-links", url, name])]
    hint = "Take the wheel for your torch and CUDA with --find-links, from a page like"
    return [comment(f"{hint} {page.url.format(cuda='CUDA', torch='TORCH')}") for page in pages[-1:]]
