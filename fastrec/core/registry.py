"""Where each public name lives. The package's stub is the one list, and nothing is imported until it is asked for."""

import re
from pathlib import Path
from typing import Any

from fastrec_kernels.runtime.forks import imported

_loader: Any = __spec__.loader  # it also reads from a zip
_STUB = _loader.get_data(str(Path(__file__).parents[1] / "__init__.pyi")).decode()

HOMES = {name: module for module, name in re.findall(r"(?m)^from \.(\S*) import (\w+)", _STUB)}
MODELS = tuple(name for name, module in HOMES.items() if module.startswith("models.") and name[0].isupper())


def resolve(name: str) -> Any:
    """A public class, function or module."""
    return getattr(imported(f"fastrec.{HOMES[name]}"), name) if HOMES[name] else imported(f"fastrec.{name}")
