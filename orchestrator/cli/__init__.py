"""The commands, and the service that wires everything together."""
