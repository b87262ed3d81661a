"""The model that learns to weigh cheap signals."""
