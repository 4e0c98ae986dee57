"""Losses, penalties, and the methods that minimise them and say why they stopped."""
