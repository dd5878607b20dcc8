"""The part of a toolchain that packages depend on."""

from envsolve.kb.schema.toolchain import When
from envsolve.model.values import Origin, Platform, Toolchain, Value
from envsolve.model.versions import admits


class Setting(Value, frozen=True):
    platform: Platform
    python: str
    torch: str
    torch_cuda: str
    torch_origin: Origin
    cuda: str
    sms: tuple[int, ...]
    cxx_min: int
    glibc: str = ""
    driver: str = ""

    @classmethod
    def of(cls, t: Toolchain) -> "Setting":
        torch = t.torch, t.torch_cuda, t.torch_origin
        cuda = t.cuda or t.torch_cuda
        return cls(t.platform, t.python, *torch, cuda, t.sms, t.cxx_min, t.glibc, t.driver)

    def fits(self, when: When) -> bool:
        """Tell whether a condition holds for every GPU. An unknown version counts as 0."""
        for name, wanted in when.terms().items():
            if name == "sm":
                holds = self.reaches(when)
            elif name in ("platform", "torch_origin"):
                holds = getattr(self, name) == wanted
            elif name == "torch":
                holds = admits(wanted, self.torch)
            else:
                holds = admits(wanted, getattr(self, name, "") or "0")
            if not holds:
                return False
        return True

    def reaches(self, when: When) -> bool:
        """Tell whether the GPUs, which no choice of the solver changes, are supported."""
        return all(admits(when.sm, str(sm)) for sm in self.sms)

    def __str__(self) -> str:
        torch = f"torch {self.torch}, " if self.torch else ""
        return f"{torch}CUDA {self.torch_cuda} and Python {self.python}"
