"""Size limits for imported tables, and the exception for a table that cannot be read."""

MAX_BYTES = 50 * 10**6
"""The maximum size of a file. It also applies to a workbook after decompression."""
MAX_ROWS = 250_000
MAX_REPORT_BYTES = 150 * 10**6
MAX_REPORT_ROWS = 1_500_000
"""The row limit for reports is higher, because a sheet can have one row for each line of each report."""
MAX_REPORTS = 250_000
MAX_WORKBOOK_CELLS = 2_000_000


class BadTable(Exception):
    """Raised when a file cannot be read reliably as a table. The message gives the cause."""
