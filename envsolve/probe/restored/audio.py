"""torchaudio's reading and writing through soundfile, as it was before it needed TorchCodec."""

import re
from functools import wraps
from importlib.util import find_spec
from typing import Any, Callable, List, NamedTuple, Optional, Tuple

Function = Callable[..., Any]
_UNKNOWN_FORMAT = 1  # libsndfile's code
_DTYPES = {"PCM_16": "int16", "PCM_32": "int32", "FLOAT": "float32", "DOUBLE": "float64"}
_ENCODINGS = {  # soundfile's subtypes, with torchaudio's names and bits; the usual one first
    "PCM_U8": ("PCM_U", 8),
    "PCM_32": ("PCM_S", 32),
    "PCM_24": ("PCM_S", 24),
    "PCM_16": ("PCM_S", 16),
    "PCM_S8": ("PCM_S", 8),
    "FLOAT": ("PCM_F", 32),
    "DOUBLE": ("PCM_F", 64),
    "ULAW": ("ULAW", 8),
    "ALAW": ("ALAW", 8),
    "VORBIS": ("VORBIS", 0),
}


class AudioMetaData(NamedTuple):
    sample_rate: int
    num_frames: int
    num_channels: int
    bits_per_sample: int
    encoding: str


def info(uri: Any, format: Any = None, buffer_size: int = 0, backend: Any = None) -> AudioMetaData:
    import soundfile

    found = soundfile.info(uri)
    encoding, bits = _ENCODINGS.get(found.subtype, ("UNKNOWN", 0))
    encoding = "FLAC" if found.format == "FLAC" else encoding
    return AudioMetaData(found.samplerate, found.frames, found.channels, bits, encoding)


def list_backends() -> List[str]:
    return ["soundfile"]


def set_backend(backend: Optional[str]) -> None:
    """It has done nothing since torchaudio 2.1."""


def get_backend() -> None:
    """It has returned nothing since torchaudio 2.1."""


def load(new: Function) -> Function:
    return _without_torchcodec(new, _load)


def save(new: Function) -> Function:
    return _without_torchcodec(new, _save)


def _without_torchcodec(new: Function, old: Function) -> Function:
    """Where soundfile cannot serve, the new function says that it needs TorchCodec."""
    if find_spec("torchcodec") or not find_spec("soundfile"):
        return new

    @wraps(new)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return old(*args, **kwargs)
        except RuntimeError as error:
            if isinstance(error, NotImplementedError) or vars(error).get("code") == _UNKNOWN_FORMAT:
                return new(*args, **kwargs)
            raise

    return call


def _load(
    uri: Any,
    frame_offset: int = 0,
    num_frames: int = -1,
    normalize: bool = True,
    channels_first: bool = True,
    format: Any = None,
    buffer_size: int = 0,
    backend: Any = None,
) -> Tuple[Any, int]:
    import soundfile
    import torch

    with soundfile.SoundFile(uri) as file:
        dtype = "float32" if normalize or file.format != "WAV" else _DTYPES.get(file.subtype)
        if not dtype:
            raise ValueError(f"{file.subtype} cannot be read with normalize=False")
        if frame_offset:
            file.seek(min(frame_offset, file.frames))
        wave = torch.from_numpy(file.read(num_frames, dtype, always_2d=True))
        return wave.t() if channels_first else wave, file.samplerate


def _save(
    uri: Any,
    src: Any,
    sample_rate: int,
    channels_first: bool = True,
    format: Optional[str] = None,
    encoding: Optional[str] = None,
    bits_per_sample: Optional[int] = None,
    buffer_size: int = 0,
    backend: Any = None,
    compression: Any = None,
) -> None:
    import soundfile

    kind = (format or re.sub(r".*\.", "", str(uri))).upper()
    if kind not in soundfile.available_formats():
        raise NotImplementedError(f"soundfile writes no {kind}")
    samples = (src.t() if channels_first else src).detach().cpu().numpy()
    subtype = None
    if encoding or bits_per_sample:
        subtype = _subtype(kind, encoding, bits_per_sample)
    elif kind == "WAV":
        subtype = {dtype: name for name, dtype in _DTYPES.items()}.get(samples.dtype.name)
    soundfile.write(uri, samples, sample_rate, subtype, format=kind)


def _subtype(kind: str, encoding: Optional[str], bits: Optional[int]) -> str:
    import soundfile

    for subtype, (name, size) in _ENCODINGS.items():
        asked = name == (encoding or name).upper() and size == (bits or size)
        if asked and soundfile.check_format(kind, subtype):
            return subtype
    raise ValueError(f"{kind} has no encoding={encoding} with bits_per_sample={bits}")
