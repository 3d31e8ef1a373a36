"""Conversation, and what a model's reply does."""
