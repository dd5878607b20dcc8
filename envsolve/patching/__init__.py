"""Whether a hazard breaks a toolchain, and the patches that cure it."""

from envsolve.patching.diffs import PatchFile, make_patches
from envsolve.patching.rules import Rules, load_rules
from envsolve.patching.verdicts import bites, explain

__all__ = ["PatchFile", "Rules", "bites", "explain", "load_rules", "make_patches"]
