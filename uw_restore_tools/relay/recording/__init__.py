"""What a dive leaves on disk: recordings and snapshots."""
