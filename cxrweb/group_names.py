"""The syntax of the settings that list an identity provider's groups."""


def parse_group_names(text: str) -> set[str]:
    """Split a list at its semicolons, or at its commas if it has no semicolon and no equals sign.

    An equals sign marks an LDAP distinguished name, whose commas are part of the name.
    """
    separator = ";" if ";" in text or "=" in text else ","
    return {name.strip() for name in text.split(separator)} - {""}
