"""The multi-robot warehouse (Papoudakis et al. 2021), with the rules of `rware` 2.0."""
