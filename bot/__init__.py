"""Telegram only: receiving, identity, rendering, delivery."""
