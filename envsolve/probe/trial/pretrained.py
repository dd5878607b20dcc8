"""transformers' and diffusers' `from_pretrained`, where the model is not in the cache."""

import importlib
import inspect
import re
import zlib
from typing import Any, Callable, Dict, List

from . import run
from .data import paths

Function = Callable[..., Any]
_WIDEST = 1024  # a wider model is made small
_SMALL = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 2, "head_dim": 64}
_HEADS = {"num_attention_heads": 4, "num_key_value_heads": 4}
_SPECIAL = ("pad", "bos", "eos", "unk", "cls", "sep", "mask")
_WORDS = 500  # fewer than any model's vocabulary has
# diffusers' defaults have one block, or the full width. These keep Stable Diffusion's shapes.
_OF_DIFFUSERS: Dict[str, Dict[str, Any]] = {
    "AutoencoderKL": {
        "down_block_types": ["DownEncoderBlock2D"] * 4,
        "up_block_types": ["UpDecoderBlock2D"] * 4,
        "block_out_channels": [32] * 4,
    },
    "UNet2DConditionModel": {"block_out_channels": [64] * 4, "cross_attention_dim": 512},
}


def _failing(holder: Any, name: str, make: Function, errors: Any = (OSError, ValueError)) -> None:
    """`make` gets the class and the arguments, when that class method has found nothing."""
    original = getattr(getattr(holder, name, None), "__func__", None)

    def method(kind: Any, *args: Any, **named: Any) -> Any:
        args = args or (named.pop("pretrained_model_name_or_path", None),)
        try:
            return original(kind, *args, **named)  # type: ignore[misc]
        except errors:
            return make(kind, *args, **named)
        except Exception:  # some releases stumble later, over the configuration that was invented
            if not run.has_noted("absent", str(args[0])):
                raise
            return make(kind, *args, **named)

    if original:
        setattr(holder, name, classmethod(method))


def hook_configs(module: Any) -> None:
    _failing(module.PretrainedConfig, "get_config_dict", _config)


def hook_models(module: Any) -> None:
    _failing(module.PreTrainedModel, "from_pretrained", _model)


def hook_tokenizers(module: Any) -> None:
    for name in ("AutoTokenizer", "PreTrainedTokenizerBase"):
        _failing(vars(module).get(name), "from_pretrained", _tokenizer, Exception)


def hook_tokenizer_files(module: Any) -> None:
    read = module.Tokenizer.from_file

    def from_file(path: Any) -> Any:
        if not paths.wanted(path):
            return read(path)
        run.note("absent", path=paths.of(path))
        run.stand_in("weights", f"a tokenizer for {paths.shown(path)}")
        ids = {each: n for n, each in enumerate(["<unk>", *map(chr, range(32, 127))])}
        made = module.Tokenizer(module.models.BPE(ids, [], unk_token="<unk>"))
        made.token_to_id = lambda token: len(ids) + zlib.crc32(token.encode()) % len(ids)
        return made

    module.Tokenizer.from_file = staticmethod(from_file)


def hook_diffusers_configs(module: Any) -> None:
    _failing(module.ConfigMixin, "load_config", _diffusers_config)


def hook_diffusers_models(module: Any) -> None:
    _failing(module.ModelMixin, "from_pretrained", _diffusers_model)


def _diffusers_config(kind: Any, name: Any, *args: Any, **named: Any) -> Any:
    if "Pipeline" in kind.__name__:
        raise FileNotFoundError(name)
    run.stand_in("weights", f"untrained weights for {name}")
    run.note("absent", path=str(name))
    found = [dict(_OF_DIFFUSERS.get(kind.__name__, {}))]
    found += [{} for more in ("unused_kwargs", "commit_hash") if named.get(f"return_{more}")]
    return tuple(found) if found[1:] else found[0]


def _diffusers_model(kind: Any, name: Any, *args: Any, **named: Any) -> Any:
    return kind(**_diffusers_config(kind, name)).eval()


def _config(kind: Any, name: Any, *args: Any, **named: Any) -> Any:
    """The defaults of the kind of model that the name holds."""
    known = importlib.import_module("transformers").CONFIG_MAPPING
    plain = re.sub(r"[^a-z\d]", "", str(name).lower())
    fitting = [each for each in known if re.sub("[-_]", "", each) in plain]
    model_type = getattr(kind, "model_type", "") or max(fitting, key=len, default="bert")
    run.stand_in("weights", f"untrained weights for {name}")
    run.note("absent", path=str(name))
    is_wide = getattr(known[model_type](), "hidden_size", 0) > _WIDEST
    return {"model_type": model_type, **({**_SMALL, **_HEADS} if is_wide else {})}, named


def _model(kind: Any, name: Any, *args: Any, **named: Any) -> Any:
    config = named.pop("config", None)
    if not hasattr(config, "to_dict"):
        config = kind.config_class.from_pretrained(name)
    taken = inspect.signature(kind.__init__).parameters
    for key in [key for key in named if hasattr(config, key) and "dtype" not in key]:
        setattr(config, key, named[key])
    run.stand_in("weights", f"untrained weights for {name}")
    return kind(config, *args, **{key: named[key] for key in named if key in taken}).eval()


def _tokenizer(kind: Any, name: Any, *args: Any, **named: Any) -> Any:
    tokens = [f"<{each}>" for each in _SPECIAL] + [f"w{number}" for number in range(_WORDS)]
    ids = {token: number for number, token in enumerate(tokens)}

    class Words(importlib.import_module("transformers").PreTrainedTokenizer):  # type: ignore[misc]
        vocab_size = len(tokens)

        def get_vocab(self) -> Dict[str, int]:
            return dict(ids)

        def _tokenize(self, text: str, **named: Any) -> List[str]:
            return text.split()

        def _convert_token_to_id(self, token: str) -> int:
            return ids.get(token, len(_SPECIAL) + zlib.crc32(token.encode()) % _WORDS)

        def _convert_id_to_token(self, index: int) -> str:
            return tokens[index % len(tokens)]

        def save_vocabulary(self, *args: Any, **named: Any) -> Any:
            return ()

    run.stand_in("weights", f"a tokenizer for {name}")
    return Words(model_max_length=77, **{f"{each}_token": f"<{each}>" for each in _SPECIAL})
