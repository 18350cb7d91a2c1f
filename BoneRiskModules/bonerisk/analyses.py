"""Which analyses there are: the folders that have a `cli.py`."""

from pathlib import Path

ANALYSES = tuple(sorted((path.parent.name for path in Path(__file__).parent.glob("*/cli.py")), reverse=True))
