import os

import pytest

from envsolve.index.channels import channel_urls
from envsolve.model.errors import InputError

LABEL = "nvidia/label/cuda-11.8.0"


@pytest.fixture
def urls(make_repo, monkeypatch):
    """The URLs of `channel` for a user with these files at home, in the environment `env`."""
    for name in [name for name in os.environ if name.startswith(("CONDA", "MAMBA", "XDG_CONFIG"))]:
        monkeypatch.delenv(name)

    def find(files, channel="conda-forge"):
        home = make_repo(files, "home")
        for name, path in {"HOME": home, "USERPROFILE": home, "CONDA_PREFIX": home / "env"}.items():
            monkeypatch.setenv(name, str(path))
        return channel_urls((channel,))

    return find


def test_each_file_outranks_those_before_it(urls):
    files = [".config/conda/condarc", ".conda/condarc.d/a.yml", ".conda/condarc.d/b.yaml"]
    files += [".condarc", "env/.condarc", ".mamba/mambarc", ".mambarc"]
    for number, file in enumerate(files):
        alias = f"https://{number}.test"
        assert urls({file: f"channel_alias: {alias}/"}) == [f"{alias}/conda-forge"]


@pytest.mark.parametrize(
    ("text", "channel", "expected"),
    [
        ("custom_channels: {nvidia: https://a/}", LABEL, [f"https://a/{LABEL}"]),
        (
            "custom_channels: {nvidia/label: https://b, nvidia: https://a}",
            LABEL,
            [f"https://b/{LABEL}"],
        ),
        (
            "custom_channels: {conda: https://a}\nchannel_alias: https://c",
            "conda-forge",
            ["https://c/conda-forge"],
        ),
        (
            "custom_multichannels: {all: [https://a/x, own]}\nchannel_alias: https://c",
            "all",
            ["https://a/x", "https://c/own"],
        ),
        ("mirrored_channels: {own: ['https://$MIRROR/x/', https://b]}", "own", ["https://a/x"]),
    ],
)
def test_a_channel_is_where_conda_would_look(urls, monkeypatch, text, channel, expected):
    monkeypatch.setenv("MIRROR", "a")
    assert urls({".condarc": text}, channel) == expected


@pytest.mark.parametrize("text", ["[: {", "- a list", "custom_channels: [a]"])
def test_a_broken_file_is_named(urls, text):
    with pytest.raises(InputError, match="condarc is not a valid conda configuration"):
        urls({".condarc": text})
