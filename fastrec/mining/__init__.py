"""The algorithms under the models, for anyone with a matrix or baskets."""
