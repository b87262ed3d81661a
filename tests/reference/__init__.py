"""Slow, obvious versions of the algorithms. They import nothing from the library."""
