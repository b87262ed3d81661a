"""The Numba kernels under fastrec: arrays and scalars in, arrays out.

Nothing here checks its input or is public. Positions are int32, offsets int64 and values float32.
"""
