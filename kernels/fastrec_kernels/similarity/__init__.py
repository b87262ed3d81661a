"""The co-occurrence engine, and the neighbours and clusters that come from it."""
