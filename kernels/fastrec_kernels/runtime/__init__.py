"""What every kernel stands on: the compiler, its cache, threads and vector instructions."""
