"""Keeping the ledger in order: deadlines, switches, starts, restores and health."""
