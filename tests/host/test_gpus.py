import re
import sys
from types import SimpleNamespace

import pytest

from envsolve import InputError, host
from envsolve.host import nvml as host_nvml
from envsolve.host.gpu_names import gpu_named
from envsolve.kb import Knowledge
from envsolve.model.request import Request

KB = Knowledge()


def probe(gpus=(), **flags):
    return host.probe(KB, Request(gpu=tuple(gpus), **flags))


NAMES = {
    **dict.fromkeys(["RTX 3090", "rtx3090", "3090", "3090ti", "rtx-3090", "RTX_3090"], 86),
    **dict.fromkeys(["sm_86", "SM86", "8.6", "86", "compute_86", " 8.6 ", "A10G", "a40"], 86),
    **dict.fromkeys(["NVIDIA GeForce RTX 3080 Ti Laptop GPU", "RTX A6000", "A6000"], 86),
    **dict.fromkeys(["A100", "NVIDIA A100-SXM4-80GB", "a100 80gb pcie", "A100-PCIE-40GB"], 80),
    **dict.fromkeys(["H100", "NVIDIA H100 80GB HBM3", "H100 NVL", "H200", "GH200", "sm_90a"], 90),
    **dict.fromkeys(["4090", "RTX 4070 SUPER", "L40S", "L4", "RTX 6000 Ada Generation"], 89),
    **dict.fromkeys(["Tesla T4", "Quadro RTX 6000", "2080Ti", "TITAN RTX", "GTX 1660"], 75),
    **dict.fromkeys(["V100", "Tesla V100-SXM2-32GB", "Titan V"], 70),
    **dict.fromkeys(["GTX 1080 Ti", "Titan Xp", "P40"], 61),
    **dict.fromkeys(["RTX 5090", "sm_120", "12.0", "RTX PRO 6000 Blackwell"], 120),
    **dict.fromkeys(["NVIDIA RTX 6000D", "RTX PRO 6000D", "5090D", "RTX 5090 D V2"], 120),
    **dict.fromkeys(["RTX 3050 A Laptop GPU", "RTX 5000 Ada Embedded", "RTX 4090D"], 89),
    "RTX 3050 Laptop GPU": 86,
    **dict.fromkeys(["8xA100", "8 x A100 80GB", "A100 x8", "8\u00d7A100", "4 A100s", "8*A100"], 80),
    **dict.fromkeys(["2x4090", "4090x2", "RTX 4090 (24GB)", "4070S", "8.9+PTX", "89-real"], 89),
    **dict.fromkeys(["NVIDIA A100-SXM4-40GB MIG 1g.5gb", "a100_3g.20gb", "gpu:a100:4"], 80),
    **dict.fromkeys(["GRID A100D-40C", "GRID A100-1-5C", "DGX A100", "A30 MIG 1g.6gb+me"], 80),
    **dict.fromkeys(["GPU 0: NVIDIA H100 PCIe (UUID: GPU-5c89)", "Hopper", "9.0a+PTX"], 90),
    **dict.fromkeys(["nvidia-h100-mega-80gb", "NVIDIA GH200 144G HBM3e"], 90),
    **dict.fromkeys(["NVIDIA A10-24Q", "8.6+PTX", "Quadro RTX A4000", "cc 8.6"], 86),
    **dict.fromkeys(["Orin (nvgpu)", "Jetson Orin Nano 8GB"], 87),
    **dict.fromkeys(["RTX 8000", "nvidia-tesla-t4", "GRID T4-16Q"], 75),
    "NVIDIA Tegra X1 (nvgpu)": 53,
    "Titan X (Pascal) x2": 61,
    "Tesla M4": 52,
    "GeForce GTX TITAN": 35,
    "HGX B200": 100,
    "B200": 100,
    "GTX 980": 52,
    "980": 52,
    "P100": 60,
    "GTX 750 Ti": 50,
}


@pytest.mark.parametrize(("name", "sm"), NAMES.items())
def test_names_as_people_type_them(name, sm):
    assert gpu_named(name, KB).sm == sm


def test_every_known_name_leads_to_its_own_architecture():
    assert [g.name for g in KB.gpus if gpu_named(g.name, KB).sm != g.sm] == []


@pytest.mark.parametrize(
    ("name", "words"),
    [("RTX 3099", "nearest"), ("", "unknown"), ("Titan X", "could be"), ("sm_150", "sm_150")],
)
def test_a_name_is_never_guessed(name, words):
    with pytest.raises(InputError, match=words):
        gpu_named(name, KB)


@pytest.mark.parametrize("name", ["RTX 6000", "rtx5000", "NVIDIA RTX 4000", "4x RTX 6000 48GB"])
def test_a_number_that_four_generations_share_is_refused_with_each_card(name):
    number = re.search(r"\d000", name)[0]
    with pytest.raises(InputError) as caught:
        gpu_named(name, KB)
    for card in ("Quadro RTX {}", "RTX A{}", "RTX {} Ada", "RTX PRO {}"):
        assert card.format(number) in str(caught.value)


@pytest.mark.parametrize(
    "name", ["MI300X", "AMD Radeon RX 7900 XTX", "7900xtx", "M4", "Apple M2 Max", "Arc A770", "cpu"]
)
def test_other_makers_are_told_that_only_nvidia_is_served(name):
    with pytest.raises(InputError, match="NVIDIA GPUs only"):
        gpu_named(name, KB)


def test_an_arch_list_names_each_of_its_gpus():
    assert host.gpu_flags(KB, ["7.5 8.6+PTX", "8.0;9.0"]) == ("sm_75", "sm_86", "sm_80", "sm_90")


@pytest.mark.parametrize(
    ("platform", "names"),
    [
        ("win-64", "windows Win64 win win_amd64 windows-x64 Windows11"),
        ("linux-64", "linux linux64 linux/amd64 linux_x86_64 x86_64 wsl2"),
        ("linux-aarch64", "aarch64 arm64 linux/arm64 linux-aarch64"),
    ],
)
def test_platforms_as_people_type_them(platform, names):
    assert {probe(["H100"], platform=n).platform for n in names.split()} == {platform}


@pytest.mark.parametrize("name", ["osx-arm64", "macos", "win-arm64"])
def test_a_platform_without_cuda_is_refused(name):
    with pytest.raises(InputError, match="NVIDIA GPUs only"):
        probe(["H100"], platform=name)


@pytest.mark.parametrize("name", ["GH200", "GB200", "DGX Spark", "Orin (nvgpu)", "sm_110"])
def test_a_gpu_in_an_arm_chip_gets_no_x86_plan(name):
    assert probe([name]).platform == "linux-aarch64"
    with pytest.raises(InputError, match="ARM") as caught:
        probe([name], platform="linux-64")
    assert "--platform linux-aarch64" in caught.value.hint


class NVMLError(Exception):
    pass


def no_library(name):
    raise OSError(name)


@pytest.fixture
def cards(monkeypatch):
    """A machine with a GTX 1080, an RTX 3090, a card that this job may not open, and no libcuda."""
    found = [("GTX 1080", (6, 1), "GPU-aa11"), ("RTX 3090", (8, 6), "GPU-ab22"), None]

    def handle(index):
        if found[index] is None:
            raise NVMLError("Insufficient Permissions")
        return found[index]

    nvml = SimpleNamespace(
        NVMLError=NVMLError,
        nvmlInit=lambda: None,
        nvmlShutdown=lambda: None,
        nvmlSystemGetDriverVersion=lambda: "535.104.05",
        nvmlDeviceGetCount=lambda: len(found),
        nvmlDeviceGetHandleByIndex=handle,
        nvmlDeviceGetName=lambda card: card[0],
        nvmlDeviceGetCudaComputeCapability=lambda card: card[1],
        nvmlDeviceGetUUID=lambda card: card[2],
    )
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    monkeypatch.setattr(host_nvml.ctypes, "CDLL", no_library)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    return nvml


def test_auto_reads_every_card_and_the_driver(cards):
    target = probe()
    assert ([gpu.sm for gpu in target.gpus], target.driver) == ([61, 86], "535.104.05")
    assert target.gpu_visible


@pytest.mark.parametrize(
    ("setting", "sms"),
    [
        ("1", [86]),
        ("1, 0", [86, 61]),
        ("0,-1,1", [61]),
        ("0,7,1", [61]),
        ("GPU-ab", [86]),
        ("1gpu,x", [86]),
        ("MIG-GPU-ab22/1/0", [86]),
        ("MIG-5c89", [61, 86]),
    ],
)
def test_cuda_visible_devices(cards, monkeypatch, setting, sms):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", setting)
    assert [gpu.sm for gpu in probe().gpus] == sms


@pytest.mark.parametrize(
    ("setting", "status", "name"),
    [("0", 0, "RTX 3090"), ("MIG-5c89", 0, "RTX 3090"), ("0", 100, "GTX 1080")],
)
def test_among_unlike_cards_cuda_says_which_it_sees(cards, monkeypatch, setting, status, name):
    def answer(pointer, value):
        pointer.contents.value = value
        return 0

    cuda = SimpleNamespace(
        cuInit=lambda flags: status,
        cuDeviceGetCount=lambda count: answer(count, 1),
        cuDeviceGet=answer,
        cuDeviceGetAttribute=lambda value, which, device: answer(value, {75: 8, 76: 6}[which]),
    )
    monkeypatch.setattr(host_nvml.ctypes, "CDLL", lambda library: cuda)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", setting)
    assert [gpu.name for gpu in probe().gpus] == [name]


def test_a_garbled_name_gives_way_to_the_capability(cards):
    cards.nvmlDeviceGetName = lambda card: b"\xf8\x95".decode()
    assert [gpu.name for gpu in probe().gpus] == ["sm_61", "sm_86"]


@pytest.mark.parametrize("setting", ["", "-1", "GPU-a", "NoDevFiles"])
def test_a_setting_that_hides_every_card_is_named(cards, monkeypatch, setting):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", setting)
    with pytest.raises(InputError, match="CUDA_VISIBLE_DEVICES"):
        probe()


def test_without_a_driver_auto_shows_the_flag_and_a_name_works(cards):
    def fail():
        raise NVMLError("Driver Not Loaded")

    cards.nvmlInit = fail
    with pytest.raises(InputError, match="no NVIDIA GPU") as caught:
        probe()
    assert "--gpu" in caught.value.hint
    target = probe(["A100, 3090"])
    assert ([gpu.sm for gpu in target.gpus], target.driver) == ([80, 86], "")


def test_wsl_loads_the_windows_drivers_library_first(cards, monkeypatch, tmp_path):
    library = tmp_path / "libnvidia-ml.so.1"
    library.touch()
    loaded = []
    monkeypatch.setattr(host_nvml, "WSL_LIBRARY", library)
    monkeypatch.setattr(host_nvml.ctypes, "CDLL", loaded.append)
    probe()
    assert loaded == [str(library)]
