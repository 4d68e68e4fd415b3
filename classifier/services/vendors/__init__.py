"""Results that vendors' products send, and how they become scores."""
