"""`python steps COMMAND`, as the setup scripts call it. Written by envsolve."""

import importlib
import os
import sys

if __name__ == "__main__":
    sys.path[0] = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    importlib.import_module("steps.runner").main(sys.argv[1:])
