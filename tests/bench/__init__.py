"""The benchmarks of docs/performance.md. `./dev bench` runs them."""
