"""Accounts, health, installation, backup and restore."""
