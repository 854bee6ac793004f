"""How likely a reading is in each state, one kind of density a file."""
