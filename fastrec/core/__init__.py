"""What every model shares: parameters, fitted state, ranking, storage and the public bases."""
