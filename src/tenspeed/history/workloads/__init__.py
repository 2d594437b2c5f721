"""A model's traces and plans in the history. See docs/reference/models.md."""
