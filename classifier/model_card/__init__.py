"""A model's card, from its manifest alone. No Django."""
