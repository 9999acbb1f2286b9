"""What one client can do to another. docs/overload.md has the method and the figures."""
