"""Reading what a page says."""

import re


def listed(page):
    return re.findall(r'<tr id="row-(\w{8})', page)
