"""What the history needs done for each reading or episode."""
