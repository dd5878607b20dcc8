import subprocess
import sys

import pytest

from envsolve.probe import gpu_code, nvcc_for
from tests.support import program


def code(sm, kind="sm"):
    return f"arch=compute_{sm},code={kind}_{sm}"


@pytest.mark.parametrize(
    ("sms", "given", "passed"),
    [
        (
            "86",
            f"-gencode {code(75)} -gencode {code(80)} -gencode {code(87)}",
            f"-gencode {code(80)}",
        ),
        (
            "86,120",
            f"-gencode={code(86)} --generate-code={code('90a')} -gencode={code('120f')}",
            f"-gencode={code(86)} -gencode={code('120f')}",
        ),
        (
            "90,120",
            f"-gencode={code(70)} -gencode={code(90)} -gencode={code(90, 'compute')}",
            f"-gencode={code(90)} -gencode={code(90, 'compute')}",
        ),
        ("120", f"-gencode={code(80)} -gencode={code(90)}", None),
        ("86", f"-gencode={code(86)} -gencode=arch=compute_70,code=[sm_70,compute_70]", None),
        ("86", "-arch=sm_75 -gencode", None),
    ],
)
def test_only_code_that_no_planned_gpu_runs_is_left_out(tmp_path, sms, given, passed):
    program(tmp_path / "nvcc", 'printf "%s\\n" "$@"; exit 3')
    command = [sys.executable, "-IS", nvcc_for.__file__, sms]
    command += [tmp_path / "nvcc", "-c", "my file.cu", *given.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["-c", "my file.cu", *(passed or given).split()]
    assert done.returncode == 3


@pytest.mark.parametrize(
    ("arch", "ptx", "gpus"),
    [
        (80, False, [80, 86, 89]),
        ("8.6", True, [86, 87, 89, 90, 100, 103, 120]),
        (87, False, [87]),
        ("9.0a", True, [90]),
        ("10.0f", True, [100, 103]),
    ],
)
def test_which_gpus_run_the_code(arch, ptx, gpus):
    sms = (75, 80, 86, 87, 89, 90, 100, 103, 120)
    assert [sm for sm in sms if gpu_code.runs(arch, sm, ptx=ptx, isolated={87})] == gpus
