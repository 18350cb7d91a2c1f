"""The errors that BoneRisk raises. Each message names the cause and the remedy, and is shown as it is."""

from concurrent.futures import BrokenExecutor


class BoneRiskError(Exception):
    """A failure that the user can act on."""


class InputError(BoneRiskError):
    """A file, image, table or setting cannot be used as given."""


class LimitError(BoneRiskError):
    """The job is past a stated limit, or would not fit in memory."""


class Cancelled(BoneRiskError):
    """Raised by a progress callback to stop the work."""


def reason(error: BaseException) -> str:
    """An error as one plain message."""
    if isinstance(error, BoneRiskError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The machine ran out of memory. Crop or downsample the scan."
    if isinstance(error, BrokenExecutor):
        return "The process that analysed this scan died, most likely for lack of memory."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return f"Unexpected {type(error).__name__}: {error}"
