"""Running with nobody at the keyboard: launch watches each node, and a respawned one takes up where it left off."""
