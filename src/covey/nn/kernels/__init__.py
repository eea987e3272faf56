"""Fused CPU kernels: an MLP, a GRU, and pooling. The plain layers in nn/ are their reference."""
