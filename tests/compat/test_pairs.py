"""Libraries of the authors' time beside a newer torch."""

import json

import pytest

from tests.compat.conftest import install_all
from tests.compat.test_old_releases import CASES, environment, results

TORCH = {
    "torch/__init__.py": "__version__ = '2.8.0'",
    "torch/optim/__init__.py": "",
    "torch/optim/lr_scheduler.py": """class LRScheduler: pass
class _LRScheduler(LRScheduler): pass
class StepLR(LRScheduler): pass
class ReduceLROnPlateau(LRScheduler): pass
""",
}
AUDIO = {
    "torch.py": "",
    "torchaudio.py": """__version__ = '2.9.1'
def load(uri): raise ImportError('TorchCodec is required')
save = load
""",
    "soundfile.py": """def SoundFile(uri):
    error = RuntimeError('soundfile')
    error.code = 1 if uri.endswith('m4a') else 2
    raise error
""",
}


def test_schedulers_have_the_base_that_lightning_1_tests_for(run):
    script = """from torch.optim.lr_scheduler import _LRScheduler, ReduceLROnPlateau, StepLR
print(issubclass(StepLR, _LRScheduler), issubclass(ReduceLROnPlateau, _LRScheduler))"""
    assert run(script, TORCH) == ["True", "False"]


@pytest.mark.parametrize(
    ("file", "others", "reader"),
    [
        ("a.wav", {}, "soundfile"),
        ("a.m4a", {}, "TorchCodec"),
        ("a.wav", {"torchcodec.py": ""}, "TorchCodec"),
    ],
)
def test_soundfile_reads_what_it_can_where_torchcodec_is_absent(run, file, others, reader):
    assert reader in run(f"import torchaudio; torchaudio.load({file!r})", AUDIO | others)


@pytest.mark.build
def test_audio_files_are_those_of_torchaudio_2_8(tmp_path):
    python, site = environment(tmp_path, "3.12", "torchaudio==2.9.1 soundfile")
    install_all(site)
    script = CASES.with_name("audio.py")
    assert results(python, script) == json.loads(script.with_suffix(".json").read_text())
