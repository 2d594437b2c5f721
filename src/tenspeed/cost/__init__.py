"""What an op has to do, from its description alone: one module per family of ops."""
