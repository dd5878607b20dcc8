"""`python launch.py MODULE WORDS...` calls the `main` of one of the probe's modules."""

import importlib
import os
import sys
import types

if __name__ == "__main__":
    # The probe goes by a name, and from a place, that can hide no module of the repo.
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [folder for folder in sys.path if folder != here]
    probe = sys.modules["_envsolve_probe"] = types.ModuleType("_envsolve_probe")
    probe.__path__ = [here]
    importlib.import_module("_envsolve_probe." + sys.argv[1]).main(*sys.argv[2:])
