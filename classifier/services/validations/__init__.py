"""Validations, which are planned studies of a model with their own blind reading and a frozen report."""
