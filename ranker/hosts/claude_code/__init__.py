"""Claude Code, through its command hooks."""

from ranker.hosts.claude_code import folders, hook, install, transcript
from ranker.hosts.host import Host

HOST = Host(
    name="claude-code",
    plan=install.plan,
    parse=hook.parse,
    render=hook.render,
    transcript=transcript.FORMAT,
    session_folders=folders.session_folders,
    memory_folder=folders.claude_code_memory,
)
