"""Looks that fill a page rather than a message. Each reads only as much history as it shows."""
