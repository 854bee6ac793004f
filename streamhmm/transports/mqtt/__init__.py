"""Subscribing and publishing at an MQTT broker."""
