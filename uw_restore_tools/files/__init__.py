"""What every kind of recording needs: telling the kinds apart, finding them, reading them, and their clocks."""
