"""The state file, which lets a service go on after a kill as if it had never stopped."""
