"""Fail if a page of the built site links to a missing file or anchor, or loads from the network.

Usage: python tools/check_links.py _docs
"""

import sys
from functools import cache
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit


class Page(HTMLParser):
    """The anchors of a page, and the addresses that its tags name."""

    def __init__(self, path):
        super().__init__()
        self.anchors, self.addresses = {""}, set()
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        self.anchors.add(attributes.get("id"))
        if address := attributes.get("href") or attributes.get("src"):
            self.addresses.add((tag, address))


read_page = cache(Page)


def is_sound(path, tag, address):
    parts = urlsplit(address)
    if parts.scheme or parts.netloc:
        return tag == "a" or parts.scheme == "data"
    target = (path.parent / unquote(parts.path)).resolve() if parts.path else path
    if target.suffix != ".html" or not target.exists():
        return target.exists()
    return unquote(parts.fragment) in read_page(target).anchors


if __name__ == "__main__":
    pages = sorted(Path(sys.argv[1]).resolve().rglob("*.html"))
    faults = [
        f"{path}: broken or remote <{tag}>: {address}"
        for path in pages
        for tag, address in sorted(read_page(path).addresses)
        if not is_sound(path, tag, address)
    ]
    if faults or not pages:
        sys.exit("\n".join(faults) or "There are no pages.")
    print(f"No dead link in {len(pages)} pages.")
