"""Hides what looks like a credential, in the little text that we show or keep. It errs towards hiding."""

from __future__ import annotations

from loopbreak.core.lazy import pattern

HIDDEN = "***"

_QUOTED_OR_WORD = r"""(?:\\?"[^"\n]{1,2000}"|'[^'\n]{1,2000}'|[^\s"',;&]{1,2000})"""
_NAMES = r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|key|credentials?|auth(?:orization)?|cookie|signature|sig|otp)"
_PREFIXES = r"(?:(?:[sprw]k|gh[pousr]|github_pat|glpat|xox[a-z]|hf|npm)[-_]|A[KS]IA|AIza|eyJ)"
_FLAGS = rf"--[a-z-]{{0,20}}{_NAMES} |--user |\s-u (?=\S{{1,80}}:)|sshpass -p ?|\s-p(?=[^\s\d-])"
# The first group of each stays; the rest of its match is hidden.
_PATTERNS = (
    # -----BEGIN RSA PRIVATE KEY-----
    pattern(r"(?s)()-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----.*"),
    # Bearer abc123
    pattern(r"(?i)(\b(?:bearer|basic) )[\w.~+/=-]{6,}"),
    # https://me:secret@host
    pattern(r"(://)[^\s/@]{1,300}(?=@)"),
    # "password": "secret"
    pattern(rf"(?i)({_NAMES}(?:[_-]\w{{1,20}})?\\?[\"']?\s{{0,2}}[:=]\s{{0,2}}(?:token )?){_QUOTED_OR_WORD}"),
    # --api-key secret
    pattern(rf"(?i)({_FLAGS}){_QUOTED_OR_WORD}"),
    # ghp_0123456789
    pattern(rf"()(?<![A-Za-z0-9]){_PREFIXES}[\w.-]{{10,}}"),
    # Twenty or more letters and digits, mixed.
    pattern(r"()(?<![A-Za-z0-9+])(?=[A-Za-z+]{0,40}\d)(?=[\d+]{0,40}[A-Za-z])[A-Za-z0-9+]{20,}={0,2}"),
)
# A secret that straddles the cut must still be seen whole.
_MARGIN = 2500


def hide_secrets(text: str, limit: int) -> str:
    """At most `limit` characters of the text, with credentials hidden."""
    shown = text[: limit + _MARGIN]
    for secret in _PATTERNS:
        shown = secret.sub(rf"\1{HIDDEN}", shown)
    whole = len(shown) <= limit and len(text) <= limit + _MARGIN
    return shown if whole else shown[: limit - 1] + "…"
