"""Segment trabecular bone in CT and measure its structure."""
