"""Camera addresses that hold a password: how FFmpeg needs them written, and how much of one may be shown."""

import re
from urllib.parse import quote

_PLAIN_HOST = r"(?:\d+\.\d+\.\d+\.\d+|localhost|\[[0-9a-f:.]+\])"
_END_OF_HOST = r"(?::\d{1,5})?(?=[/?]|$)"
_SURE_HOST = re.compile(rf"(?:{_PLAIN_HOST}|[\w-]+(?:\.[\w-]+)+){_END_OF_HOST}", re.IGNORECASE)
_ANY_HOST = re.compile(rf"[\w.-]+{_END_OF_HOST}")
_NUMERIC_HOST = re.compile(_PLAIN_HOST + _END_OF_HOST, re.IGNORECASE)
_SCHEME = re.compile(r"[a-z][a-z0-9+]{1,9}://", re.IGNORECASE)
# Some cameras take the password in the path or the query, under any name.
_MAY_HOLD_A_SECRET = re.compile(r"[@=&?#]|\w\w[:;]|rtsp|\d+\.\d+\.\d+\.\d+", re.IGNORECASE)
_HARMLESS = re.compile(rf"(udp:/*@?)?(?:{_PLAIN_HOST}?(?::\d*)?|[\w.-]+)/?|udp://@?[\w.-]+:\d+/?", re.IGNORECASE)


def split_login(rest: str) -> tuple[str, str]:
    """What follows ``rtsp://``, as its ``user:password`` and the remainder. A password may hold any character."""
    if _SURE_HOST.match(rest):
        return "", rest
    signs = [match.start() for match in re.finditer("@", rest)]
    for host in (_NUMERIC_HOST, _SURE_HOST, _ANY_HOST):
        for at in signs:
            if host.match(rest, at + 1):
                return rest[:at], rest[at + 1 :]
    return "", rest


def rtsp_location(rest: str) -> str:
    """The address with its login escaped. What the user has escaped already, such as %23, is kept."""
    login, remainder = split_login(rest)
    return f"rtsp://{quote(login, safe=':%', errors='surrogateescape')}@{remainder}" if login else f"rtsp://{rest}"


def shown(text: str) -> str:
    """An argument for a message. Of anything that may be a camera's address, only what is surely its host is kept."""
    text = text.strip()
    if _HARMLESS.fullmatch(text) or not _MAY_HOLD_A_SECRET.search(text):
        return text
    scheme = match[0] if (match := _SCHEME.match(text)) else ""
    login, remainder = split_login(text[len(scheme) :])
    # After a login, a name may be the end of a password whose host was forgotten.
    host = (_NUMERIC_HOST if login else _SURE_HOST).match(remainder)
    return scheme + (host[0] if host else "(hidden)")


def without_secrets(message: str, arguments: list[str]) -> str:
    """A message by other code, which may quote any argument, or a path made of it."""
    values = [each.partition("=")[2] if each.startswith("--") else each for each in arguments]
    for value in sorted(values, key=len, reverse=True):
        if re.search(r"rtsp[:/]|\w\w:.*@", value, re.IGNORECASE):
            for spelling in (value, repr(value)[1:-1], value.replace("//", "/"), re.sub("/+", r"\\", value)):
                message = message.replace(spelling.rstrip("/\\"), shown(value))
    return message
