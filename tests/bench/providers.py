"""What streaming costs through each provider's extra, beside our own Chat Completions reader."""

from contextlib import ExitStack
from functools import partial
from statistics import median

from tests.bench.load import OURS, Pausepoint, Subject
from tests.models.stand_ins import EXTRAS, Chat, Turn
from tests.peers.model import TOKEN

TOKENS, SECONDS_APART, STREAMS, ROUNDS = 500, 0.005, 20, 3


def paced(stand_in, _request):
    reply = stand_in.stream(Turn(TOKEN * TOKENS))
    reply.steps = [step for frame in reply.steps for step in (frame, SECONDS_APART)]
    return reply


async def streaming(model, folder, http):
    with ExitStack() as running:
        subjects, costs = {}, {}
        for kind in (Chat, *EXTRAS):
            stand_in = running.enter_context(kind())
            stand_in.respond = partial(paced, stand_in)
            chosen = {"PAUSEPOINT_MODEL": kind.model, "PAUSEPOINT_MODEL_PROVIDER": kind.provider or ""}
            server = running.enter_context(
                Pausepoint(model, folder / kind.__name__, **stand_in.environment(), **chosen)
            )
            subjects[kind.provider or "none (Chat Completions)"] = subject = Subject(OURS, server, http)
            await subject.stream(TOKENS)
        for _ in range(ROUNDS):
            for name, subject in subjects.items():
                cost = await subject.cpu_ms(partial(subject.stream, TOKENS), STREAMS, concurrency=STREAMS)
                costs.setdefault(name, []).append(cost)
        print(f"| Provider | CPU for {TOKENS} paced tokens | Resident memory |\n|---|---|---|")
        for name, subject in subjects.items():
            print(f"| {name} | {median(costs[name]):.0f} ms | {subject.resident_bytes / 1e6:.0f} MB |")
