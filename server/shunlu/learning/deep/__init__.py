"""Neural networks. The modules in here import torch, so ask `require_torch` before loading one."""

from importlib.util import find_spec

from shunlu.errors import Unsupported


def has_torch() -> bool:
    return all(find_spec(package) for package in ("torch", "onnxscript"))


def require_torch(model: str) -> None:
    if not has_torch():
        raise Unsupported(
            "NEEDS_TORCH",
            f"Training {model} needs torch and onnxscript, the extra `deep`. "
            "Run `make install-deep`, or `pip install torch onnxscript`.",
        )
