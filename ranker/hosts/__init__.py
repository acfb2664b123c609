"""The agents that memhint runs inside. Each is one folder here, and one line in this table."""

from ranker.hosts import claude_code, pi

HOSTS = {
    "pi": pi.HOST,
    "claude-code": claude_code.HOST,
}
