"""Three-dimensional morphometry of a bone mask. `indices` puts it together."""
