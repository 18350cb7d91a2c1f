"""Users' tables, as people and spreadsheets save them.

pandas reads faster, but must be told the delimiter, header row and decimal mark, and Slicer does not bundle it.
"""
