"""Ways to tell bone from marrow. `dispatch` runs the one that the settings name."""
