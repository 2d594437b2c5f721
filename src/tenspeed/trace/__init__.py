"""Ops CSV to `Trace`. Only this part knows the name of a CSV column."""
