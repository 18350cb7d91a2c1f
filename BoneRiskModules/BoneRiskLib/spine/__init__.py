"""The Vertebral Shape module's logic, form and guided placement."""
