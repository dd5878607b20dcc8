"""The builds on PyTorch's own index, which envsolve describes by rule and does not read."""

from collections.abc import Iterator

from packaging.specifiers import SpecifierSet

from envsolve.kb.schema import Dotted, Minor, TorchBuild
from envsolve.kb.tables import Entry
from envsolve.values import Platform
from envsolve.versions import admits


class TorchVariant(Entry, frozen=True, kw_only=True):
    """One CUDA flavour over a run of releases. What it leaves out is as in PyPI's wheel."""

    torch: str
    platforms: tuple[Platform, ...]
    cuda: Minor | None = None
    sms: tuple[int, ...] = ()
    python: str = ""  # narrows the Pythons that PyPI has wheels for
    glibc: Dotted | None = None
    local: bool = True
    torchaudio: bool = True  # whether the index has it beside this flavour
    library_headers: bool = False  # on Linux: Windows wheels bundle the libraries without headers

    def __post_init__(self) -> None:
        SpecifierSet(self.torch)
        SpecifierSet(self.python)

    @property
    def key(self) -> object:
        return self.torch, self.cuda, self.platforms

    def builds(
        self, on_pypi: dict[Platform, TorchBuild], pythons: dict[Platform, tuple[str, ...]]
    ) -> Iterator[TorchBuild]:
        """This flavour of one release, given its CUDA builds and its Pythons on PyPI."""
        for platform in self.platforms:
            twin = on_pypi.get(platform, on_pypi["linux-64"])
            if not admits(self.torch, twin.version):
                return
            linux = platform != "win-64"
            offered = pythons.get(platform) or twin.pythons
            yield TorchBuild(
                source=self.source,
                version=twin.version,
                cuda=self.cuda or twin.cuda,
                origin="pytorch",
                platform=platform,
                pythons=tuple(p for p in offered if admits(self.python, p)),
                sms=self.sms or twin.sms,
                glibc=(self.glibc or twin.glibc) if linux else "2.17",
                library_headers=self.library_headers and linux,
                local=self.local,
                torchaudio_pythons=None if self.torchaudio else (),
            )
