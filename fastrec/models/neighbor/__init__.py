"""Models that ask similar users."""
