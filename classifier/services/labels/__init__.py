"""Importing labels and PCR results from sheets."""
