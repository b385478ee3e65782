"""Keeps the passwords in URIs out of messages, parameters, tags and reports."""

import re

# Greedy up to the last "@", since people leave "@" and "/" in a password unescaped.
_IN_ADDRESS = re.compile(r"(://[^\s:/?#]*:)(?:(?!://)\S)+@")
_IN_QUERY = re.compile(r"([?&;][\w.-]*(?:password|passwd|pwd|token|secret)=)[^\s&;'\"]+", re.I)


def redact(text: str) -> str:
    return _IN_ADDRESS.sub(r"\1***@", _IN_QUERY.sub(r"\1***", text))
