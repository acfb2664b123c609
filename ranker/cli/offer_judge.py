"""The judge's part of `install`: which one to recommend, what it is sent, and a trial on made-up notes."""

import shlex
import sys
import time
from dataclasses import replace
from itertools import cycle, islice

import typer

from memory_index.base import Deadline, Run
from ranker.cli.streams import tell
from ranker.cli.work import for_opening, relay_for, working
from ranker.hosts import HOSTS
from ranker.hosts.host import Host
from ranker.hub.spec import AGENT, Agent, Keyword, Server, catalogue
from ranker.judges import FEWEST_JUDGED, trial
from ranker.judges.checks import PAIRS, CheckedJudge
from ranker.judges.policy import AS_A_HOOK, PATIENT, choose_judge
from ranker.settings.config import Settings, Strategy
from ranker.state import Kind

_WHY_A_STRONG_JUDGE = (
    "With a strong model as the judge, over 8 in 10 pointers helped in real sessions, against 5 in 10 without. "
    "That judge was a frontier model, which also wrote the labels, so expect less of others. It takes 20B or more."
)
_USUAL_COST = "about 1,000 tokens at a first message, and 2,500 after a compaction"
_MADE_UP_STEPS = 80  # about 1,000 tokens


def offer_judge(host: Host, settings: Settings) -> str | None:
    """Recommend a judge if the user has chosen none, and return it if they take it. Only a terminal gets a trial."""
    if settings.config.judge != Keyword.DEFAULT:
        return None
    tell(_WHY_A_STRONG_JUDGE)
    if not (spec := _recommended(host)):
        tell(f"If you have a server with such a model: memhint install {host.name} --judge URL")
        return None
    offered = settings.overridden(judge=spec)
    tell(f"Recommended: --judge {spec}. {what_goes_where(offered)}")
    if not (sys.stdin and sys.stdin.isatty()):
        tell(f"It was not contacted. A hint would cost {_USUAL_COST}, and wait for the answer.")
        tell(f"To try it and use it: memhint install {host.name} --judge {shlex.quote(spec)}")
        return None
    return spec if try_judge(offered, host) and typer.confirm("Use it as the judge?") else None


def _recommended(host: Host) -> str | None:
    """Prefer a server of the user's own, since that gives probabilities, shares the state and keeps it here."""
    others = (server for other in HOSTS.values() if other is not host for server in other.installer.servers())
    servers = [host.installer.default_server(), *others]
    return next(
        (server.url for server in servers if server and server.is_local), AGENT if host.events.lends_model else None
    )


def what_goes_where(settings: Settings) -> str:
    spec = settings.config.judge_spec
    if not isinstance(spec, Server | Agent):
        return "It runs inside memhint, so nothing leaves this machine."
    shortlist = catalogue().families["large"].shortlist
    notes = f"{shortlist} notes" if settings.config.strategy is Strategy.CASCADE else "all notes"
    place = (
        spec.origin if isinstance(spec, Server) else "the agent's own provider, through the agent and on its account"
    )
    return f"For each hint, your message or the summary, and the paths and descriptions of {notes}, go to {place}."


def try_judge(settings: Settings, host: Host) -> bool:
    """Fetch the judge that the hooks will use, and say what a hint costs with it. Return False if it does not work."""
    config = settings.config
    if isinstance(config.judge_spec, Agent) and not host.installer.borrow_model:
        tell(f"{host.title} lends its model only inside a session, so it was not tried.")
        tell(f"A hint will cost {_USUAL_COST}, and wait for the answer.")
        return True
    with working(config) as (workspace, run), relay_for(settings, run, host) as relay:
        choice = choose_judge(config, replace(AS_A_HOOK, context_is_new=True, relay=relay), on_disk=())
        if not (judge := workspace.load_judge(replace(choice, downloads=PATIENT.downloads), for_opening(config, run))):
            return False
        if not choice.is_named and (slow := trial.shortfall(config)):
            tell(f"{slow[0]}.")
            tell(f"For one that arrives in time: memhint install {host.name} --judge {_recommended(host) or 'URL'}")
            if not slow[1]:
                return False
        seconds = settings.default_deadline(Kind.COMPACTION)
        if not _time_a_hint(judge, seconds, run):
            return False
    if config.strategy is Strategy.CASCADE:
        tell(f"A hint waits about that long, and never over {seconds:g} s.")
        if judge.is_strong:
            tell("It counts in full, and can say that no note helps. `memhint tune` measures it on your sessions.")
        else:
            tell("It has a cautious weight until `memhint tune` has measured it on your sessions.")
    else:
        tell(f"A hint asks about every description, the likeliest first, and waits up to {seconds:g} s.")
    return True


def _time_a_hint(judge: CheckedJudge, seconds: float, run: Run) -> bool:
    steps = (f"* read src/module{step}.py, and ran its tests again" for step in range(_MADE_UP_STEPS))
    topics = islice(cycle(note for _, note, _ in PAIRS), max(judge.judge.profile.shortlist, FEWEST_JUDGED))
    cards = [f"notes/{at}.md: {note} Covers: Symptoms; Cause; Fix; History" for at, note in enumerate(topics)]
    began, own = time.perf_counter(), Run(Deadline.after(seconds))
    if not (verdict := judge.ask("\n".join([*steps, PAIRS[0][0]]), cards, own)):
        run.notices.extend(own.notices)
        return False
    cost = f"{verdict.decoded_tokens:,} tokens" if verdict.decoded_tokens else _USUAL_COST
    judged = len(cards) - verdict.scores.count(None)
    tell(
        f"Tried {judge.judge.name} on a made-up compaction: it judged {judged} of {len(cards)} notes"
        f" in {time.perf_counter() - began:.1f} s, for {cost}."
    )
    return True
