"""A run over many inputs: what goes where, what a rerun keeps, and who does the work."""
