"""Reading and writing files. Frames and units are converted here, once."""

from typing import TYPE_CHECKING

from bonerisk.lazy import lazy_exports

if TYPE_CHECKING:
    from bonerisk.io.cohorts import gather_cohort as gather_cohort
    from bonerisk.io.cohorts import read_cohort as read_cohort
    from bonerisk.io.formats.nrrd import write_image as write_image
    from bonerisk.io.images import read_header as read_header
    from bonerisk.io.images import read_image as read_image
    from bonerisk.io.masks import read_labels as read_labels
    from bonerisk.io.masks import read_mask as read_mask
    from bonerisk.io.settings import ReadSettings as ReadSettings
    from bonerisk.io.sources import source_files as source_files
    from bonerisk.io.tables.reading import read_table as read_table
    from bonerisk.io.tables.table import Table as Table

__getattr__, __all__ = lazy_exports(__name__, __file__)
