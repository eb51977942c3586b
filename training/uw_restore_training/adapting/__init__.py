"""`uw-restore-train adapt`: a model fine-tuned to one site's water, or to one team's edits."""
