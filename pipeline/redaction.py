"""Keeps the passwords in URIs out of messages, parameters, tags and reports."""

import re

# Greedy up to the last "@", since people leave "@" and "/" in a password unescaped.
_IN_ADDRESS = re.compile(r"(://[^\s:/?#]*:)(?:(?!://)\S)+@")
_IN_QUERY = re.compile(r"([?&;][\w.-]*(?:password|passwd|pwd|token|secret)=)[^\s&;'\"]+", re.I)


def redact(text: str, like: str = "") -> str:
    """`like` is a URI that the text is about.

    A driver that splits its password at an "@" or a "/" quotes the pieces as a host or a port.
    """
    if found := _IN_ADDRESS.search(like):
        pieces = re.split(r"[@/:?#]", found[0][len(found[1]) : -1])
        for piece in sorted(filter(None, pieces), key=len, reverse=True) if pieces[1:] else []:
            text = re.sub(rf"(?<![^\W_]){re.escape(piece)}(?![^\W_])", "***", text)
    return _IN_ADDRESS.sub(r"\1***@", _IN_QUERY.sub(r"\1***", text))
