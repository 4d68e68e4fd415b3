"""Keeps users' text from running as a formula when a CSV is opened."""

FORMULA_STARTS = ("=", "+", "-", "@")


def as_text(value: str) -> str:
    return (
        f"'{value}" if value.lstrip().startswith(FORMULA_STARTS) or value.startswith(("\t", "\r")) else value
    )
