"""Public names that load on first use.

`bonerisk --help` must be instant, and Slicer must be able to import a settings record without numba.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_exports(package: str, **names_by_module: list[str]) -> tuple[Callable[[str], Any], list[str]]:
    """Return a package's `__getattr__` and `__all__`. No name may equal that of a submodule."""
    module_of = {name: module for module, names in names_by_module.items() for name in names}

    def load(name: str) -> Any:
        if name not in module_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{module_of[name]}"), name)

    return load, sorted(module_of)
