"""Pages of wheels that were built for one torch and one CUDA."""

from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from envsolve.kb import Knowledge
from envsolve.kb.schema.packages import WheelPage
from envsolve.model import lazy
from envsolve.model.versions import admits, exact, minor, parse
from envsolve.solver.packages.setting import Setting

_CUDA = lazy.compile(r"(?<![a-z])cu(?:da)?[-_]?(1\d|9)\.?(\d)(?!\d)")
# "torch-1.10.1", "torch1.10", and the same without dots: "pt113", "pyt1110", "torch210".
_TORCH = lazy.compile(r"torch[-_]?([12]\.\d+)|(?:torch|pyt|pt)([12])(\d{1,3})(?![\d.])")
_PYTHON = lazy.compile(r"(?<![a-z])(?:cp|py)3(\d{1,2})(?!\d)")


class Offer(NamedTuple):
    url: str
    spec: str
    distribution: str = ""
    same_release: bool = False
    driver: int = 0  # the branch that its PTX needs, where it holds nothing else


def names_toolchain(url: str) -> bool:
    """Tell whether the URL, of a page or of one wheel, names a torch or a CUDA."""
    text = unquote(url).lower()
    return bool(_CUDA.search(text) or _TORCH.search(text))


def suits(url: str, setting: Setting) -> bool:
    """Tell whether each of torch, CUDA and Python that the URL names is the setting's."""
    text = unquote(url).lower()
    torches = [
        dotted == minor(setting.torch)
        or major + rest in (v.replace(".", "") for v in (setting.torch, minor(setting.torch)))
        for dotted, major, rest in _TORCH.findall(text)
    ]
    return (
        setting.torch_origin in ("pypi", "pytorch")
        and all(torches)
        and all(".".join(cuda) == setting.torch_cuda for cuda in _CUDA.findall(text))
        and ("abi3" in text or all(f"3.{n}" == setting.python for n in _PYTHON.findall(text)))
    )


def offers(
    name: str, chosen: str, allowed: str, setting: Setting, kb: Knowledge
) -> Iterator[Offer]:
    """Yield the published wheels for this very torch, inside `allowed` and nearest to `chosen`."""
    for page in (page for page in kb.pages if _serves(page, name, setting)):
        ptx = setting.platform in page.ptx_only and kb.ptx_drivers.get(setting.torch_cuda)
        driver = ptx.branch if ptx else 0
        if setting.driver and parse(setting.driver).major < driver:
            continue
        spec = chosen
        if all(page.versions[name]):
            first, last = map(parse, page.versions[name])
            best = parse(exact(chosen) or str(last))
            nearest = min(max(best, first), last)
            is_near = nearest == best if page.same_release else nearest.major == best.major
            if not (is_near and admits(allowed, str(nearest))):
                continue
            spec = f"=={nearest}"
        places = page.places(name, exact(spec), setting.torch, setting.torch_cuda, setting.python)
        spec += f"+{page.label.format_map(places)}" if page.label else ""
        url, distribution = page.url.format_map(places), page.distribution.format_map(places)
        yield Offer(url, spec, distribution, page.same_release, driver)


def _serves(page: WheelPage, name: str, setting: Setting) -> bool:
    return (
        name in page.versions
        and setting.torch_cuda in page.cudas
        and setting.platform in page.platforms
        and admits(page.torch, setting.torch)
        and admits(page.python, setting.python)
        and all(admits(page.sm, str(sm)) for sm in setting.sms)
        and not (page.glibc and setting.glibc and parse(setting.glibc) < parse(page.glibc))
    )
