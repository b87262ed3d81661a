"""Models that recommend tags."""
