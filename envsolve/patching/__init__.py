"""Whether a hazard breaks a toolchain, and the patches that fix it."""

from envsolve.kb.schema.sources import Rules
from envsolve.patching.diffs import PatchFile, make_patches
from envsolve.patching.verdicts import breaks_build, explain

__all__ = ["PatchFile", "Rules", "breaks_build", "explain", "make_patches"]
