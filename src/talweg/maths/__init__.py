"""Losses, penalties and update rules, each written once and knowing nothing of storage."""
