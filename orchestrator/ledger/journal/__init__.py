"""What is written down: events, messages, notes, and what waits to be delivered."""
