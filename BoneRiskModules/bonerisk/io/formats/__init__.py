"""A reader for each image format. `bonerisk.io.images` chooses among them.

Libraries decode DICOM, TIFF and pictures, and parse NIfTI's header. Each file that does more by itself says why.
"""
