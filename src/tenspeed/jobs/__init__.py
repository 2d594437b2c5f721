"""Work that joins several parts."""
