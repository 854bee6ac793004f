"""What has happened, in SQLite: `Keeper` writes it, and `History` reads it."""
