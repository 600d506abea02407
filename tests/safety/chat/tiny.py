"""A tiny encoder with random weights, and examples whose cues no word list knows."""

import json
from functools import cache
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from shunlu.safety.cues import Cue
from shunlu.safety.training.chat.messages import LabelledMessage
from shunlu.safety.training.chat.pretrained import read_pretrained
from shunlu.safety.training.chat.trainer import train_chat

WIDTH, HEADS, LAYERS, POSITIONS = 32, 4, 2, 40
NONE = Cue(0)
CUE_WORDS = {
    "mango": Cue.DISTRESS,
    "lemon": Cue.PAYMENT,
    "peach": Cue.CANCEL,
    "grape": Cue.OTHERS,
}
PLAIN_WORDS = ["red", "blue", "green", "gate", "door", "soon", "here", "there"]
_VOCABULARY = ["?", *CUE_WORDS, "melon", "olive", *PLAIN_WORDS]


def messages_with(word, cues=NONE, near=NONE):
    pairs = product(PLAIN_WORDS, repeat=2)
    return [LabelledMessage(f"{a} {word} {b}", cues, near, "en") for a, b in pairs]


EXAMPLES = [
    *(message for word, cue in CUE_WORDS.items() for message in messages_with(word, cue)),
    *messages_with("melon", near=Cue.DISTRESS),
    *messages_with("unknown"),
    *messages_with(""),
]


def tiny_weights():
    random = np.random.default_rng(0)
    weights = {
        "embeddings.word_embeddings.weight": random.normal(size=(len(_VOCABULARY), WIDTH)),
        "embeddings.position_embeddings.weight": random.normal(0, 0.1, (POSITIONS, WIDTH)),
        "embeddings.token_type_embeddings.weight": random.normal(0, 0.1, (2, WIDTH)),
    }
    norms, shapes = ["embeddings"], {}
    for at in (f"encoder.layer.{layer}" for layer in range(LAYERS)):
        norms += f"{at}.attention.output", f"{at}.output"
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            shapes[f"{at}.attention.{name}"] = WIDTH, WIDTH
        shapes[f"{at}.intermediate.dense"] = 2 * WIDTH, WIDTH
        shapes[f"{at}.output.dense"] = WIDTH, 2 * WIDTH
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = random.normal(0, 0.15, shape)
        weights[f"{name}.bias"] = random.normal(0, 0.1, shape[0])
    for name in norms:
        weights[f"{name}.LayerNorm.weight"] = random.normal(1, 0.1, WIDTH)
        weights[f"{name}.LayerNorm.bias"] = random.normal(0, 0.1, WIDTH)
    return {name: each.astype(np.float32) for name, each in weights.items()}


def write_encoder(folder, weights=None, **config):
    folder.mkdir(exist_ok=True)
    usual = {
        "model_type": "bert",
        "hidden_size": WIDTH,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "max_position_embeddings": POSITIONS,
    }
    (folder / "config.json").write_text(json.dumps(usual | config))
    save_file(weights or tiny_weights(), folder / "model.safetensors")
    tokenizer = Tokenizer(models.WordLevel({w: id for id, w in enumerate(_VOCABULARY)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    (folder / "tokenizer.json").write_text(tokenizer.to_str())
    return folder


@cache
def tiny_artifact():
    with TemporaryDirectory() as folder:
        return train_chat(read_pretrained(write_encoder(Path(folder))), EXAMPLES).artifact
