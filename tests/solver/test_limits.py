"""Edges in limits.toml, as the packages' own files show them."""

import pytest

from envsolve.locking.pip_request import PipRequest
from envsolve.locking.resolver import limits_on
from envsolve.model.project import Evidence, Reach, Use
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


def limits_beside(name, version):
    """The limits on a resolved set that holds this release, though the repo does not name it."""
    packages = choose(on=toolchain("2.8.0", "12.8")).packages
    return limits_on(PipRequest((), limits=packages.limits), {name: version})


@pytest.mark.parametrize(
    ("limit", "name", "last", "free"),
    [
        ("torchmetrics<0.8", "pytorch-lightning", "1.4.9", "1.5.0"),
        ("torchmetrics<0.8", "pytorch-lightning", "1.2.5", "1.2.4"),
        ("protobuf<3.21", "transformers", "4.30.2", "4.31.0"),
        ("protobuf<3.21", "tensorboard", "2.9.0", "2.9.1"),
        ("protobuf<3.21", "tensorboardx", "2.5", "2.5.1"),
        ("numpy<2", "trimesh", "4.3.2", "4.4.0"),
        ("numpy<2", "datasets", "2.20.0", "2.21.0"),
        ("numpy<2", "soxr", "0.3.7", "0.4.0"),
        ("numpy<2", "tensorboard", "2.17.0", "2.17.1"),
        ("numpy<1.24", "librosa", "0.9.2", "0.10.0"),
        ("numpy<1.24", "networkx", "2.4", "2.5"),
        ("numpy<1.24", "scikit-learn", "0.23.2", "0.24.0"),
        ("numpy<1.24", "scikit-image", "0.17.2", "0.18.0"),
        ("numpy<1.24", "numba", "0.53.1", "0.54.0"),
        ("setuptools<82", "pytorch-lightning", "2.3.3", "2.4.0"),
        ("setuptools<82", "lightning", "2.3.3", "2.4.0"),
        ("setuptools<82", "lightning-utilities", "0.11.3.post0", "0.11.4"),
        ("setuptools<82", "torchmetrics", "0.11.4", "1.0.0"),
        ("setuptools<82", "librosa", "0.10.1", "0.10.2"),
        ("setuptools<82", "wandb", "0.16.3", "0.16.4"),
        ("setuptools<82", "tensorboard", "2.20.0", "2.21.0"),
        ("pyarrow<21", "datasets", "2.14.6", "2.14.7"),
        ("werkzeug<3", "flask", "2.2.3", "2.2.4"),
        ("yapf<0.40.2", "mmengine", "0.8.4", "0.8.5"),
        ("pillow>=9.1", "pytorch-lightning", "1.8.6", "1.9.0"),
    ],
)
def test_a_limit_ends_with_the_last_release_that_needs_it(limit, name, last, free):
    assert limit in limits_beside(name, last)
    assert limit not in limits_beside(name, free)


@pytest.mark.parametrize(
    ("name", "broken", "sound"),
    [
        ("tensorboard", "1.14.0", "1.15.0"),
        ("fvcore", "0.1.3.post20210223", "0.1.3.post20210224"),
        ("trimesh", "3.2.25", "3.2.33"),
        ("hydra-core", "1.0.4", "1.0.5"),
        ("torchcodec", "0.5", "0.6.0"),
        ("torchcodec", "0.8.0", "0.7.0"),
    ],
)
def test_a_pin_that_fails_beside_torch_2_8_moves_to_the_nearest_that_works(name, broken, sound):
    used = ("torch.utils.tensorboard.SummaryWriter", "fvcore.nn.flop_count")
    reach = Reach(uses=tuple(Use(name, Evidence("train.py", 1), "always") for name in used))
    chosen = choose(f"{name}=={broken}", on=toolchain("2.8.0", "12.8", "3.9"), reach=reach)
    assert allows(chosen, name, sound)
    assert not allows(chosen, name, broken)


def test_timm_stays_at_the_repos_date():
    assert allows(choose("timm", on=toolchain("2.8.0", "12.8", "3.9")), "timm", "0.3.2")
