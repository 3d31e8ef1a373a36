"""The one exception that is meant to be read by a person or a model."""


class CrewlineError(Exception):
    """Something was refused. The message is one line that names the cause and the cure."""
