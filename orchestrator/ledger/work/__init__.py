"""Tasks, from being given to being closed."""
