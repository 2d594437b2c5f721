"""A model's traces and plans in the history. See docs/models.md."""
