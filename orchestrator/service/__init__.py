"""The running service: which loops there are, and how they are kept alive."""
