"""Edges in limits.toml, as the packages' own files show them."""

import pytest

from tests.packages.test_planner import allows, choose, tied, toolchain


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("timm==0.3.2", True),  # what it imports from torch._six is restored
        ("timm==0.4.5", True),
        ("timm==0.5.4", True),
        ("timm==0.6.12", False),
        ("networkx==2.3", False),
        ("networkx==2.4", True),
    ],
)
def test_a_pin_is_relaxed_only_if_that_release_fails(line, kept):
    assert (line in choose(line, on=toolchain(python="3.11")).packages.requirements) == kept


@pytest.mark.parametrize(
    ("line", "mmcv"),
    [
        ("mmdet==2.18.1", "1.4.0"),
        ("mmsegmentation==0.24.0", "1.6.0"),
        ("mmsegmentation==0.27.0", "1.6.2"),
    ],
)
def test_the_last_mmcv_that_a_release_accepts(line, mmcv):
    chosen = choose(line, "mmcv-full", on=toolchain("1.10.2", "11.3", "3.8"))
    assert tied(chosen) == [f"mmcv-full=={mmcv}"]


@pytest.mark.parametrize(("torch", "kept"), [("2.3.1", True), ("2.4.0", False)])
def test_the_tensorboard_writer_gets_a_pillow_that_it_can_use(torch, kept):
    chosen = choose("tensorboard", "pillow==9.0.1", on=toolchain(torch))
    assert (allows(chosen, "pillow", "9.0.1"), allows(chosen, "pillow", "9.1.0")) == (
        kept,
        not kept,
    )


@pytest.mark.parametrize(
    ("lines", "line"), [((), "soundfile>=0.12"), (("soundfile==0.10.2",), "soundfile==0.10.2")]
)
def test_torchaudio_gets_a_reader_of_files(lines, line):
    assert line in choose("torchaudio", *lines).packages.requirements
