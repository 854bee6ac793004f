"""One self-contained page about a recording, or about a service's history."""
