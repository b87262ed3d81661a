"""Models that score an item by the items that a user has."""
