"""Models and readings as tables, markup and plots. It is handed what it shows."""
