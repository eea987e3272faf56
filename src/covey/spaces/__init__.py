"""The boundary between Gymnasium's spaces and covey's flat arrays. NumPy only."""
