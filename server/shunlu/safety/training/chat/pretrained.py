"""Reads a pretrained encoder from a folder or the Hugging Face Hub. It runs none of its code."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from shunlu.errors import InvalidInput, Unavailable

_FILES = "config.json", "tokenizer.json", "model.safetensors"
_HUB_NAME = r"\w[\w.-]*/\w[\w.-]*"
_FLAG = "--encoder"
_Count = Annotated[int, msgspec.Meta(ge=1)]


class Architecture(msgspec.Struct, frozen=True):
    """These fields are those of a Transformers config.json."""

    model_type: Literal["bert", "roberta", "xlm-roberta"]
    hidden_size: _Count
    num_hidden_layers: _Count
    num_attention_heads: _Count
    max_position_embeddings: _Count
    layer_norm_eps: float = 1e-12
    pad_token_id: int = 1
    hidden_act: Literal["gelu"] = "gelu"
    position_embedding_type: Literal["absolute"] = "absolute"

    @property
    def first_position(self) -> int:
        """RoBERTa numbers its positions from after the padding token's id."""
        return 0 if self.model_type == "bert" else self.pad_token_id + 1

    @property
    def max_tokens(self) -> int:
        return self.max_position_embeddings - self.first_position


class Pretrained(NamedTuple):
    name: str
    architecture: Architecture
    tokenizer_json: bytes
    weights: Mapping[str, NDArray[np.floating]]

    def weight(self, name: str) -> NDArray[np.float32]:
        if name not in self.weights:
            raise InvalidInput("BAD_MODEL", f"{self.name} lacks the weights {name}.", _FLAG)
        return self.weights[name].astype(np.float32, copy=False)


def read_pretrained(name_or_folder: str | PathLike[str]) -> Pretrained:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    folder = Path(name_or_folder).expanduser()
    is_name = isinstance(name_or_folder, str) and re.fullmatch(_HUB_NAME, name_or_folder)
    is_local = folder.exists() or not is_name
    name = folder.resolve().name if is_local else str(name_or_folder)

    def path_of(file: str) -> Path:
        return _in_folder(folder, file) if is_local else _downloaded(name, file)

    config, tokenizer, weights = _FILES
    try:
        architecture = msgspec.json.decode(path_of(config).read_bytes(), type=Architecture)
    except msgspec.DecodeError as error:
        message = f"{name} is no BERT, RoBERTa or XLM-RoBERTa model: in {config}, {error}."
        raise InvalidInput("BAD_MODEL", message, _FLAG) from error
    try:
        tensors = load_file(path_of(weights))
    except (SafetensorError, TypeError) as error:
        message = f"the {weights} of {name} cannot be read: {error}."
        raise InvalidInput("BAD_MODEL", message, _FLAG) from error
    named = {_usual_name(key): tensor for key, tensor in tensors.items()}
    return Pretrained(name, architecture, path_of(tokenizer).read_bytes(), named)


def _usual_name(key: str) -> str:
    """A checkpoint with a task's head has a prefix, and early ones use TensorFlow's names."""
    bare = key.removeprefix("bert.").removeprefix("roberta.")
    return bare.replace(".gamma", ".weight").replace(".beta", ".bias")


def _in_folder(folder: Path, file: str) -> Path:
    if not folder.is_dir():
        message = f"{folder} is neither a folder nor a name on the Hub, such as OWNER/MODEL."
        raise InvalidInput("BAD_MODEL", message, _FLAG)
    if not (folder / file).is_file():
        message = f"{folder} has no {file}. An encoder needs {', '.join(_FILES)}."
        raise InvalidInput("BAD_MODEL", message, _FLAG)
    return folder / file


def _downloaded(name: str, file: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, file))
    except Exception as error:  # Those of the Hub and of its HTTP client share no narrower base.
        message = (
            f"{name} is no folder, and its {file} cannot be downloaded from the Hugging Face Hub "
            f"({type(error).__name__}). Check the name and the network, or name a folder that "
            f"has {', '.join(_FILES)}."
        )
        raise Unavailable("NO_ENCODER", message, _FLAG) from error
