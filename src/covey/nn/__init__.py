"""Networks, as Equinox modules. They know nothing of environments or of algorithms."""
