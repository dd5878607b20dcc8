"""A wheel that someone else compiled must hold code for the GPU."""

import zipfile
from types import SimpleNamespace

import pytest

from envsolve.model.plan import Gpu
from envsolve.model.plan.packages import Companion
from envsolve.setup import published
from tests.index import wheel
from tests.setup.test_environment_steps import fat_binary

NATIVE = 2


@pytest.mark.parametrize(
    ("sms", "fault"),
    [((80,), "it holds sm_80, which cannot run on RTX 5090"), ((80, 120), ""), ((), "")],
)
def test_one_of_its_libraries_must_serve_the_gpu(tmp_path, sms, fault):
    files = {f"quick/_C{sm}.so": fat_binary(NATIVE, sm) for sm in sms} | {"quick/cpu.so": b""}
    zipfile.ZipFile(wheel(tmp_path, "quick", "1.0", files=files)).extractall(tmp_path)
    plan = SimpleNamespace(gpus=[Gpu("RTX 5090", 120)], toolchain=SimpleNamespace(isolated=()))
    installed = {"quick": tmp_path / "quick-1.0.dist-info"}
    setup = SimpleNamespace(plan=plan, metadata_folders=lambda: installed)
    companion = Companion(name="quick", requirement="quick", compiled=False)
    assert published.fault(setup, companion) == fault
