"""The Similarity Risk module's logic and form."""
