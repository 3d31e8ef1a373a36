"""Turns dataclasses into tables, and plain comparisons into prepared statements."""
