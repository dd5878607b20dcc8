"""Resolving packages with uv and rattler, and pinning them."""
