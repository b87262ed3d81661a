"""Measuring models, and comparing them."""
