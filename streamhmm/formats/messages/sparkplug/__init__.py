"""Sparkplug B: its topics, its payloads, and what births have said of a plant."""
