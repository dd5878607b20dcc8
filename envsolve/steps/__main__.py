"""`python steps COMMAND`, as the setup scripts call it. Written by envsolve."""

import importlib
import os
import site
import sys

if __name__ == "__main__":
    sys.path[0] = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    upkeep = importlib.import_module("steps.upkeep")
    if sys.argv[1] in upkeep.COMMANDS:  # from outside the environment, whose .pth files stay unread
        upkeep.main(*sys.argv[1:])
    else:
        if sys.flags.no_site:  # `python -S`: a sitecustomize.py on the path may be the repo's
            vars(site).update(execsitecustomize=lambda: None, execusercustomize=lambda: None)
            site.main()
        importlib.import_module("steps.runner").main(sys.argv[1:])
