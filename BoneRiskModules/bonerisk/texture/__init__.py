"""Classify osteoporosis from radiograph texture."""
