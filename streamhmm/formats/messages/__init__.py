"""From the payloads that devices send to readings."""
