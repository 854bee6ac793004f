"""Bytes to readings, and records to bytes. No sockets."""
