"""What lets someone in: the board's links, the models' keys and the hooks' secrets."""
