"""Pi, through the extension in `../pi_extension.mjs`. Installed loaders name that path, so it cannot move in here."""

from ranker.hosts.host import Host
from ranker.hosts.pi import folders, hook, install, server, transcript

HOST = Host(
    name="pi",
    plan=install.plan,
    parse=hook.parse,
    render=hook.render,
    transcript=transcript.FORMAT,
    session_folders=folders.session_folders,
    memory_folder=lambda project: folders.pi_home() / "memory",
    servers=server.configured_servers,
    has_plugin=True,
    keeps_evidence=True,
)
