"""DICOM files: `reading.read_dicom` is the way in."""
