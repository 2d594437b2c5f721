"""One message to a Slack incoming webhook. Its URL is a secret, and is in nothing that we say."""

import html
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from tenspeed.output.terminal import safe

WEBHOOK = "SLACK_WEBHOOK_URL"
MOST_CHARACTERS = 4000
_LINE = 600
_HEADERS = {"Content-Type": "application/json; charset=utf-8", "User-Agent": "tenspeed"}
_TIMEOUT_S = 10


@dataclass(frozen=True)
class Item:
    sentence: str
    figures: Sequence[str] = ()


def message(
    title: str, owners: Sequence[str], links: Mapping[str, str], items: Sequence[Item]
) -> str:
    """The title, owners and links come first, so that only details are ever cut."""
    mentions = " ".join([*map(_mention, dict.fromkeys(owners))][:50])
    linked = (f"<{quote(url, ':/?=%')}|{_escaped(label)}>" for label, url in links.items())
    text = "\n".join(filter(None, [_escaped(title), mentions, " - ".join(linked)]))
    for told, item in enumerate(items):
        # Each gets an equal share of the room that is left, in whole lines.
        room = MOST_CHARACTERS - len(text) - 30
        block = f"\n• {_escaped(item.sentence)}"
        if len(block) > room:
            return f"{text}\nand {len(items) - told:,} more"
        share, lines = room / min(len(items) - told, 5) - len(block) - 10, []
        for line in map(_escaped, item.figures):
            share -= len(line) + 1
            if share > 0:
                lines.append(line)
        text += block + ("\n```" + "\n".join(lines) + "```" if lines else "")
    return text


def _escaped(text: str, most: int = _LINE) -> str:
    escaped = html.escape(safe(text)[:most].replace("`", "'"), quote=False)
    return escaped if len(escaped) <= most else re.sub(r"&\w*$", "", escaped[:most])


def _mention(owner: str) -> str:
    if re.fullmatch(r"[UWS][A-Z0-9]{2,30}", owner):
        return f"<!subteam^{owner}>" if owner[0] == "S" else f"<@{owner}>"
    return _escaped(owner, 30)


def is_set_up() -> bool:
    return bool(os.environ.get(WEBHOOK, "").strip())


def post(text: str, variable: str = WEBHOOK) -> str | None:
    """Why it was not delivered, if it was not."""
    from tenspeed.output.web import ApiError, with_retries

    content = json.dumps({"text": text, "unfurl_links": False}).encode()
    try:
        with_retries(lambda: _send(os.environ[variable].strip(), content))
    except ApiError as error:
        return f"Slack was not told: {error}. Check {variable}."
    return None


def _send(url: str, content: bytes) -> None:
    from urllib.request import Request

    from tenspeed.output.web import ApiError, direct_opener

    try:
        # Slack redirects an unknown webhook to its home page, which answers 200.
        with direct_opener().open(Request(url, content, _HEADERS), timeout=_TIMEOUT_S) as answer:
            body = answer.read(_LINE).decode(errors="replace")
    except Exception as error:  # its text may quote the URL
        raise ApiError(f"it cannot be reached ({type(error).__name__})", wait_s=0) from None
    if answer.status == 200:
        return
    known = re.fullmatch("[a-z]+(?:_[a-z]+){1,4}", body)
    why = f"it answered {answer.status}" + (f" {known[0]}" if known else "")
    why += ", a redirect, as for an unknown webhook" if answer.status // 100 == 3 else ""
    if answer.status < 500 and answer.status != 429:
        raise ApiError(why)
    after = answer.headers.get("Retry-After", "")
    raise ApiError(why, wait_s=int(after) if after.isdecimal() else 0)
