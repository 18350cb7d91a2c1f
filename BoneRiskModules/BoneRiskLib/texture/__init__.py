"""The Radiograph Texture module's logic and form."""
