"""Messages for people: chat, mail and phones."""
