"""Setting up: `crewline setup`, which starts in `interview`, and `crewline browser setup`."""
