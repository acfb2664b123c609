"""The agents that memhint runs inside. Each is one folder here, and one entry in this table."""

from ranker.hosts import claude_code, codex, opencode, pi

HOSTS = {host.name: host for host in (pi.HOST, claude_code.HOST, codex.HOST, opencode.HOST)}
