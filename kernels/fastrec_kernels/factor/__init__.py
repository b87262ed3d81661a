"""Training biases and factors."""
