"""Grade vertebrae and predict fracture from six-point landmarks."""
