"""Runs nvcc without the targets that none of the given GPUs can run.

    python nvcc_for.py 86,120 NVCC ARGUMENTS...

A build script that lists nine architectures compiles each kernel nine times.
"""

import os
import runpy
import sys

if __name__ == "__main__":
    narrowed = runpy.run_path(os.path.join(os.path.dirname(__file__), "gpu_code.py"))["narrowed"]
    command = narrowed(sys.argv[2:], [int(sm) for sm in sys.argv[1].split(",")])
    os.execv(command[0], command)
