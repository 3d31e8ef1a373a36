"""Agents that Crewline does not run."""
