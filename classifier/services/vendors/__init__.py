"""Receives the results that vendors' products send, and converts them to scores."""
