"""Radiology reports: the messages that carry them, and the findings that their text states."""
