"""The statistics and validation that all analyses share."""
