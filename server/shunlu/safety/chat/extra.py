"""Names what a chat model needs from outside shunlu: the extra `chat`, and an encoder."""

from importlib.util import find_spec

DEFAULT_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_PACKAGES = "tokenizers", "huggingface_hub", "safetensors"


def missing_extra() -> str:
    """Says how to install the extra, or nothing if it is installed."""
    if all(map(find_spec, _PACKAGES)):
        return ""
    return (
        "A chat model needs the extra `chat`. "
        "Run `make install-chat`, or `pip install tokenizers huggingface-hub safetensors`."
    )
