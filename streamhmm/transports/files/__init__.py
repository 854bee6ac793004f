"""Files to read, to follow and to add records to."""
