"""Checks for the extra `chat`, whose packages are imported only where they are used."""

from importlib.util import find_spec

_PACKAGES = "tokenizers", "huggingface_hub", "safetensors"


def missing_extra() -> str:
    """Says how to install the extra, or nothing if it is installed."""
    if all(map(find_spec, _PACKAGES)):
        return ""
    return (
        "A chat model needs the extra `chat`. "
        "Run `make install-chat`, or `pip install tokenizers huggingface-hub safetensors`."
    )
