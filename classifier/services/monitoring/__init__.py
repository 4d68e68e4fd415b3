"""Watching the model without labels, and raising alerts."""
