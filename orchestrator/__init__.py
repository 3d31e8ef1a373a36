"""Crewline's core. See docs/architecture.md for the layers."""
