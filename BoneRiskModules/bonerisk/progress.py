"""Progress and cancel.

Long work calls `progress(fraction, message)` as it goes. The callback cancels it by raising `Cancelled`.
"""

from collections.abc import Callable

Progress = Callable[[float, str], None]


def silent(_fraction: float, _message: str) -> None:
    """The default callback."""


def portion(progress: Progress, start: float, end: float) -> Progress:
    """Map a step's own 0 to 1 onto its share of the whole."""
    return lambda fraction, message: progress(start + fraction * (end - start), message)
