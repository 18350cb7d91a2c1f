"""The Trabecular Segment module's logic and form."""
