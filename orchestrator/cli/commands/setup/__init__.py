"""`crewline setup`, which starts in `interview`."""
