"""Helpers that extract values from a page's HTML."""

import re


def listed(page):
    return re.findall(r'<tr id="row-(\w{8})', page)
