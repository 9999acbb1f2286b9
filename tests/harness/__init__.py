"""Starts real baton processes on loopback, for the end-to-end tests and the benchmarks."""
