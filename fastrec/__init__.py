"""Fast recommender systems. The names in ``__init__.pyi`` load on first use, so importing the package costs nothing."""

from typing import Any

from fastrec._version import __version__ as __version__
from fastrec.core import registry

MODELS = registry.MODELS
__all__ = ["MODELS", *registry.HOMES]


def __getattr__(name: str) -> Any:
    if name not in registry.HOMES:
        raise AttributeError(f"module 'fastrec' has no attribute {name!r}")
    return globals().setdefault(name, registry.resolve(name))


def __dir__() -> list[str]:
    return sorted(__all__)
