"""Turns dataclasses into tables, and answers their queries."""
