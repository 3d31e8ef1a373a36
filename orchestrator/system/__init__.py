"""Plumbing that several layers share, and that knows nothing of Crewline's settings or rules."""
