"""Gestures sent to an explorer as its page would send them, for what needs no browser."""

import html
import re


def page_of(explorer):
    return explorer.children[0]


def send(explorer, action, value="", wait=True, **form):
    gesture = {"action": action, "value": str(value), "form": form, "seen_notice": 2**30}
    message = {"method": "custom", "content": {"view": "test", "number": 1, "gesture": gesture}}
    page_of(explorer)._handle_msg({"content": {"data": message}, "buffers": []})
    if wait:
        explorer.wait()


def words_in(explorer, region):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", getattr(page_of(explorer), region))).split())
