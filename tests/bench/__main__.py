"""`make bench`: the figures in docs/explanation/performance.md. Run it on a machine that is doing nothing else."""

import argparse
import os
import resource
import tempfile
from pathlib import Path

import uvloop

from tests.bench import (
    changes,
    chart,
    compare,
    decisions,
    followers,
    hook,
    load,
    long_inbox,
    long_log,
    providers,
    receipts,
    streams,
)
from tests.peers.servers import ModelServer
from tests.support.process import ROOT

# The release that the manual's figures are compared with.
RELEASED = "68dfa5f"
SECTIONS = {
    "streams": streams.many_streams,
    "delays": streams.token_delays,
    "followers": followers.measure,
    "hook": hook.measure,
    "log": long_log.growth,
    "inbox": long_inbox.queries,
    "receipts": receipts.measure,
    "memory": streams.flat_memory,
}


async def run(args, folder):
    with ModelServer(folder) as model:
        async with load.session() as http:
            for name in args.sections or ["peers"]:
                if name == "peers":
                    results = await compare.measure(model, folder, http, args.rounds)
                    print(compare.table(results))
                    if args.chart:
                        args.chart.write_text(chart.svg(results))
                elif name == "changes":
                    await changes.measure(model, folder, http, args.rounds, args.against or "HEAD")
                    await providers.measure(folder, http, args.rounds, args.against or "HEAD")
                elif name == "providers":
                    await providers.measure(folder, http, args.rounds, args.against)
                elif name == "decisions":
                    await decisions.throughput(model, folder, http, args.rounds, args.against)
                else:
                    await SECTIONS[name](model, folder, http)


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument(
        "sections",
        nargs="*",
        help=f"any of: peers (the default), changes, providers, decisions, {', '.join(SECTIONS)}",
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", type=Path, help="write the comparison to this SVG file")
    parser.add_argument(
        "--against",
        nargs="?",
        const=RELEASED,
        metavar="COMMIT",
        help="the commit that changes, providers and decisions compare with; alone, the previous release",
    )
    args = parser.parse_args()
    if unknown := set(args.sections) - {"peers", "changes", "providers", "decisions", *SECTIONS}:
        parser.error(f"no such section: {', '.join(unknown)}")
    # Every server starts from compiled bytecode, as an installed one does, and with none of our settings.
    for name in [
        name for name in os.environ if name.startswith(("PAUSEPOINT_", "OPENAI_", "PYTHONDONTWRITE"))
    ]:
        del os.environ[name]
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
    # Not the system's temporary folder, which may be in memory and so make commits free.
    (ROOT / ".cache").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / ".cache") as folder:
        uvloop.run(run(args, Path(folder)))


if __name__ == "__main__":
    main()
