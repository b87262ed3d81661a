"""Benchmarks beside the peers, the papers' claims and experiments, and scaling."""

import os

# These pin OpenBLAS to older instructions, which would slow the peers. They are read when NumPy loads.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)
