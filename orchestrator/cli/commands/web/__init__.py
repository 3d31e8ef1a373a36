"""Setting up and checking the ways to the web: search and the browser."""
