"""Score hip CT by its similarity to fractured and control hips, beside BMD."""
