"""The shared bases, and then one file a model."""
