"""Finding states, and counting them."""
