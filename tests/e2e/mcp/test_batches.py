"""One response's dependent calls to the reference servers, all approved at once. `TRIES=50` repeats each."""

import json
import os
import shutil
from pathlib import Path

import pytest

from pausepoint import Agent, MCPServer, testing
from pausepoint.models import latest_results
from pausepoint.testing import ScriptedModel, call

SERVERS = Path(__file__).parent / "node_modules/@modelcontextprotocol"
TRIES = int(os.environ.get("TRIES", 3))

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and (SERVERS / "server-memory").exists()),
    reason="needs Node, and tests/setup.sh to have run",
)


def do_as_told(prompt):
    if latest_results(prompt):
        return "Done."
    return [call(name, **arguments) for name, arguments in json.loads(prompt.messages[-1]["content"])]


def serving(name, *arguments, **options):
    server = MCPServer(command=["node", SERVERS / f"server-{name}/dist/index.js", *arguments], **options)
    return testing.serve(Agent("clerk", model=ScriptedModel(then=do_as_told), tools=[server]))


def last_result(client, *calls):
    paused = client.send(json.dumps(calls))
    # In reverse, since it is the model's order that counts and not the answers'.
    client.resume(*[pause.approve() for pause in reversed(paused.pauses)])
    results = [message for message in client.restore(paused.thread_id).messages if message["role"] == "tool"]
    assert len(results) == len(calls)
    return results[-1]["content"]


def test_the_filesystem_server(tmp_path):
    with serving("filesystem", tmp_path, allow=["read_text_file"]) as client:
        for number in range(TRIES):
            folder = tmp_path / f"notes-{number}"
            draft, final = str(folder / "draft.txt"), str(folder / "final.txt")
            edits = [
                ["edit_file", {"path": draft, "edits": [{"oldText": word, "newText": word.upper()}]}]
                for word in ("one", "two", "three")
            ]
            read = last_result(
                client,
                ["create_directory", {"path": str(folder)}],
                ["write_file", {"path": draft, "content": "one two three"}],
                *edits,
                ["move_file", {"source": draft, "destination": final}],
                ["read_text_file", {"path": final}],
            )
            assert read == Path(final).read_text() == "ONE TWO THREE"


def test_the_memory_server(tmp_path):
    env = {"MEMORY_FILE_PATH": str(tmp_path / "memory.jsonl")}
    with serving("memory", env=env, allow=["open_nodes"]) as client:
        for number in range(TRIES):
            names = ada, bo = [f"ada-{number}", f"bo-{number}"]
            relation = {"from": ada, "to": bo, "relationType": "knows"}
            read = last_result(
                client,
                *[
                    [
                        "create_entities",
                        {"entities": [{"name": name, "entityType": "person", "observations": []}]},
                    ]
                    for name in names
                ],
                *[
                    ["add_observations", {"observations": [{"entityName": ada, "contents": [fact]}]}]
                    for fact in ("first", "second")
                ],
                ["create_relations", {"relations": [relation]}],
                ["open_nodes", {"names": names}],
            )
            graph = json.loads(read)
            assert [entity["observations"] for entity in graph["entities"]] == [["first", "second"], []]
            assert graph["relations"] == [relation]
