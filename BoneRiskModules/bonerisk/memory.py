"""Memory: refusing a job that cannot fit before anything is allocated, and the cost of collecting garbage."""

import atexit
import gc
import math

from bonerisk.errors import LimitError

GIB = 2**30


def available_bytes() -> float:
    """Free memory, less what an address-space limit (`ulimit -v`) rules out."""
    try:
        import psutil
    except ImportError:
        # Slicer itself lacks it, and only reads what its child process has already held.
        return math.inf
    free = psutil.virtual_memory().available
    process = psutil.Process()
    if hasattr(process, "rlimit"):
        cap, _ = process.rlimit(psutil.RLIMIT_AS)
        if cap != psutil.RLIM_INFINITY:
            return min(free, cap - process.memory_info().vms)
    return free


def require_memory(size: float, task: str, remedy: str = "Crop or downsample the scan") -> None:
    """Raise `LimitError` unless `size` more bytes are free."""
    free = available_bytes()
    if size > free:
        raise LimitError(
            f"{task} needs about {size / GIB:,.1f} GiB of memory, and {free / GIB:,.1f} GiB are free. "
            f"{remedy}, or use a larger machine."
        )


def collect_rarely() -> None:
    """For a process of our own: spare it the garbage collector's passes over the imported libraries.

    They take a fifth of a short command's time, while importing and again on exit. Arrays are freed at once anyway.
    """
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
