"""CSV and XLSX, in and out. No Django."""
