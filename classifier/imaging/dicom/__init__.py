"""Decodes DICOM images. The entry point is `reading.read_dicom`."""
