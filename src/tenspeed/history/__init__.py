"""The store of past runs, and the changes in them."""
