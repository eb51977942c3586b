"""`uw-restore doctor`: what this machine has, and whether it restores correctly."""
