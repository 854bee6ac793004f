"""From what sources deliver to the readings that a model takes, and who has fallen silent."""
