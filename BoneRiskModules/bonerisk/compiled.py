"""The one way in which hot loops are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

# No kernel is passed to another as a value, so the wrapper for that need not be compiled.
_compile = partial(numba.njit, cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
_RELAXED = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop once and keep it on disk. It releases the GIL, so `bonerisk.threads` can spread it.

    numba notices edits to a kernel's own file only, so a kernel calls no kernel of another file.
    """
    return _compile(function)


def fast_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered, which lets them vectorise. NaN and infinity keep working."""
    return _compile(function, fastmath=_RELAXED)


def bare_kernel(function: Callable[..., Any]) -> Any:
    """A fast kernel that counts no references, so slices cost nothing. It can neither allocate nor return an array."""
    return _compile(function, fastmath=_RELAXED, _nrt=False)
