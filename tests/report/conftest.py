from support.scanner import scan  # noqa: F401
