"""How large a table may be, and the error for one that cannot be read."""

MAX_BYTES = 50 * 10**6
"""Of the file, and of a workbook once unpacked."""
MAX_ROWS = 250_000
MAX_REPORT_BYTES = 150 * 10**6
MAX_REPORT_ROWS = 1_500_000
"""A sheet of radiology reports can have a row for each line of each report."""
MAX_REPORTS = 250_000
MAX_WORKBOOK_CELLS = 2_000_000


class BadTable(Exception):
    """The file gives no trustworthy table. The message names the cause."""
