"""Which judge runs. This is the only place that decides, and it touches no file and no server."""

from collections.abc import Container
from dataclasses import dataclass, replace

from memory_index.base import Code, Notice
from ranker.backends.relay import Relay
from ranker.hub.fetch import Downloads
from ranker.hub.spec import Agent, Keyword, ModelSpec, Server, catalogue, same_server
from ranker.settings.config import Config


@dataclass(frozen=True)
class Caller:
    is_waiting: bool = False  # an agent waits for the answer, so the default judge is not downloaded
    may_download: bool = False
    context_is_new: bool = False  # the agent's server has not seen this conversation yet
    takes_default: bool = True  # False where only a judge that the user named is wanted
    insists: bool = False  # on a judge that `tune` has switched off
    relay: Relay | None = None  # to the agent's own model, inside a host

    @property
    def downloads(self) -> Downloads:
        return "unless-failed-lately" if self.may_download else "never"


PATIENT = Caller(may_download=True)
AS_A_HOOK = Caller(is_waiting=True, may_download=True)  # for a batch that measures what the hooks would do


@dataclass(frozen=True)
class Choice:
    spec: ModelSpec = Keyword.NONE
    downloads: Downloads = "never"
    is_named: bool = False
    notices: tuple[Notice, ...] = ()
    relay: Relay | None = None


def choose_judge(config: Config, caller: Caller, on_disk: Container[str]) -> Choice:
    """Choose from the settings, the caller, and the names of the catalogue's judges that are downloaded."""
    spec, notices = config.judge_spec, list[Notice]()
    agents = caller.relay and caller.relay.model
    if isinstance(spec, Agent) and not (agents and caller.takes_default):
        reason = (
            "No judge ran: the judge is the agent's own model, which is asked only for a hint inside Pi, OpenCode or "
            "Claude Code's mod."
        )
        return Choice(notices=(Notice(reason, Code.NO_JUDGE, tell_user=caller.takes_default),))
    is_shared = config.judge_is_shared or bool(isinstance(spec, Agent) and agents and agents.is_self_hosted)
    if is_shared and not caller.context_is_new:
        # Asking it now would push the agent's conversation out of its server's cache.
        notices.append(
            Notice(
                "The judge's server is shared with the agent, so it is asked only at a first message or right after a "
                f"compaction. To ask it now all the same: --judge {config.judge}"
            )
        )
        spec = Keyword.DEFAULT if catalogue().default_judge in on_disk else Keyword.NONE
    if isinstance(spec, Server) and agents and agents.server and same_server(spec, agents.server):
        spec = replace(spec, model=agents.id, may_load=True) if spec.model in ("", agents.id) else spec
    if not isinstance(spec, Keyword):
        return Choice(spec, caller.downloads, is_named=True, relay=caller.relay)
    if spec is Keyword.NONE or not caller.takes_default:
        return Choice(notices=tuple(notices))
    downloads = "never" if caller.is_waiting or is_shared else caller.downloads
    return Choice(catalogue().judges[catalogue().default_judge], downloads, notices=tuple(notices))
