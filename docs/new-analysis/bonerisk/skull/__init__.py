"""The volume of bone in a head CT."""
