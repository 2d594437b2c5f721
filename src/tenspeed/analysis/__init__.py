"""Results from a `Trace`. Nothing here prints or writes."""
