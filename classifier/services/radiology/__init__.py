"""Radiology reports as a reference: taking them in, matching them to images, and their labels."""
