"""DICOM series and radiographs.

Only named tags are read, and none of them identifies a person. Messages never quote a file's name or a
library's error, since either may hold an identifier.
"""
