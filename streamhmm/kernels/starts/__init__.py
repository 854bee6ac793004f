"""What a fit makes its first guesses with."""
