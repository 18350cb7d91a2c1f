"""Public names that load on first use.

`bonerisk --help` must be instant, and Slicer must be able to import a settings record without numba. Slicer does
not bundle lazy_loader, which works the same way.
"""

import ast
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any


def lazy_exports(package: str, file: str) -> tuple[Callable[[str], Any], list[str]]:
    """Return the `__getattr__` and `__all__` of the package whose `__init__.py` is `file`.

    They offer each `from module import name as name` that it shows to type checkers. No name may be a submodule's.
    """
    module_of = {
        alias.asname: str(node.module)
        for node in ast.walk(ast.parse(Path(file).read_bytes()))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.asname
    }

    def load(name: str) -> Any:
        if name not in module_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(module_of[name]), name)

    return load, sorted(module_of)
