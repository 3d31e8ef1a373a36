"""The owner's commands and cards, for any chat front end."""
