"""One module for each page: its route, and the owner operations that fill it."""
