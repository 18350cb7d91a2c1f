"""The one way in which hot loops are compiled."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop once and keep it on disk. It releases the GIL, so `bonerisk.threads` can spread it.

    numba notices edits to a kernel's own file only, so a kernel calls no kernel of another file.
    """
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


def fast_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered, which lets them vectorise. NaN and infinity keep working."""
    relaxed = {"reassoc", "contract", "arcp", "nsz"}
    return numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=relaxed)(function)
