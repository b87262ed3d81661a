"""The four papers' experiments. Run them with ``python -m bench.experiments``."""
