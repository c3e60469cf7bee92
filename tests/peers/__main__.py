"""Count the refunds that ten simultaneous approvals make at each peer, directly and through Pausepoint."""

import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

from pausepoint import RemoteAgent, testing
from tests.peers.environments import PEERS
from tests.peers.race import race
from tests.peers.servers import ModelServer, PeerServer

REFUND_SECONDS = 0.2


def count(server, dialect, url, rounds):
    """The refunds that each round made."""
    orders = [f"{dialect}-{number}" for number in range(rounds)]
    for order in orders:
        asyncio.run(race(dialect, url, order))
    return [len(server.refunds(order)) for order in orders]


def measure(peer, model, folder, rounds):
    peer.install()
    with PeerServer(peer, model, folder, refund_seconds=REFUND_SECONDS) as server:
        directly = count(server, peer.name, server.url, rounds)
        agent = RemoteAgent("support", server.url, confirm=peer.confirm)
        with testing.serve(agent, database_url=f"sqlite:///{folder}/pausepoint.db") as client:
            return directly, count(server, "pausepoint", f"{client.url}/agui", rounds)


def span(counts):
    return str(counts[0]) if len(set(counts)) == 1 else f"{min(counts)} to {max(counts)}"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.peers", description=__doc__)
    parser.add_argument("peers", nargs="*", help=f"any of {', '.join(PEERS)}; all by default")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if not set(options.peers) <= set(PEERS) or options.rounds < 1:
        parser.error(f"the peers are {', '.join(PEERS)}, and rounds must be 1 or more")
    held = True
    print("| Server | Versions | Refunds, directly | Refunds, through Pausepoint |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, ModelServer(folder) as model:
        for peer in map(PEERS.get, options.peers or PEERS):
            directly, through = measure(peer, model, Path(folder) / peer.name, options.rounds)
            print(f"| {peer.title} | {peer.versions} | {span(directly)} | {span(through)} |", flush=True)
            held &= set(through) == {1}
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
