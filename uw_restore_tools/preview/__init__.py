"""`uw-restore preview`, and the contact sheets that it and the evaluation draw."""
