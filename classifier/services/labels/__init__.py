"""Importing labels, findings, PCR results and other models' scores from sheets."""
