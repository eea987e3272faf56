"""Fused CPU kernels for a whole MLP and for a GRU. The plain layers in nn/ are their reference."""
