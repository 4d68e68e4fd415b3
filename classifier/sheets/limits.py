"""How large a table may be, and the error for one that cannot be read."""

MAX_BYTES = 50 * 10**6
"""Of the file, and of a workbook once unpacked."""
MAX_ROWS = 250_000
MAX_WORKBOOK_CELLS = 2_000_000


class BadTable(Exception):
    """The file gives no trustworthy table. The message names the cause."""
