"""Reading and writing spreadsheets (CSV and XLSX). This package does not import Django."""
