"""The one set of rules that turns estimates into records."""
