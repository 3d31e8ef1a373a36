"""Runs, and the approvals that they wait for."""
