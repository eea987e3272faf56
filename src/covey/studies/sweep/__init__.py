"""`covey sweep`: a file's trials, on local processes or on Ray."""
