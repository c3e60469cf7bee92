"""An export alone, checked against each way of changing it."""

import io
import json
import re
import tracemalloc
from contextlib import closing
from copy import deepcopy

import pytest
from chap_coordinator import ZERO_HASH, canonicalize
from chap_coordinator.audit import link_hash

from pausepoint.audit import export, keys
from pausepoint.audit.chain import AgentChain, BrokenLog, Head
from pausepoint.audit.keys import SigningKey
from pausepoint.store.database import Database
from pausepoint.store.migrate import migrate
from tests.audit.scribe import Scribe

KEY, FORGER = keys.generate(), SigningKey(keys.generate())
TRUSTED = [SigningKey(KEY).public]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The text of an unsigned export and of a signed one."""
    with closing(Database(f"sqlite:///{tmp_path_factory.mktemp('export')}/pausepoint.db")) as database:
        migrate(database)
        texts = {}
        for agent, key in (("unsigned", None), ("signed", KEY)):
            file = io.BytesIO()
            export.write(Scribe(database, key, agent=agent).tell_every_story().log, file)
            texts[agent] = file.getvalue().decode()
        return texts


@pytest.fixture
def signed(files):
    return json.loads(files["signed"])


@pytest.fixture
def unsigned(files):
    return json.loads(files["unsigned"])


def problem(document, earlier=None, trusted=()):
    text = document if isinstance(document, str) else json.dumps(document)
    try:
        export.Export(io.StringIO(text)).verify(AgentChain(earlier, trusted))
    except BrokenLog as error:
        return str(error)
    return None


def blamed(document, **options):
    return int(re.match(r"entry (\d+) ", problem(document, **options))[1])


def each_entry(document):
    return [(seq, deepcopy(document)) for seq in range(len(document["entries"]))]


def rechained(document, sign_from=None):
    """What someone would do who knows the format, and has a key of their own."""
    head = ZERO_HASH
    for seq, entry in enumerate(document["entries"]):
        entry |= {"seq": seq, "prev_hash": head}
        envelope = entry["envelope"]
        if sign_from is not None and seq in sign_from:
            envelope["params"] |= {"prev_hash": head, "jwks": {"keys": [FORGER.public.jwk]}}
            del envelope["sig"]
            envelope["sig"] = FORGER.sign(canonicalize(envelope))
        head = link_hash(envelope, head)
    return document | {"count": len(document["entries"]), "head": head}


def head_of(document):
    return Head(document["count"], document["head"])


@pytest.mark.parametrize("chunk", [1, 7, 1 << 16])
def test_an_export_verifies_however_it_is_laid_out_or_read(files, signed, chunk, monkeypatch):
    monkeypatch.setattr(export, "_CHUNK", chunk)
    assert problem(files["unsigned"]) is None
    assert problem(files["signed"], head_of(signed), TRUSTED) is None
    assert (
        problem(json.dumps(signed, indent=2, sort_keys=True).replace("\n", "\r\n"), trusted=TRUSTED) is None
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda entry: entry["envelope"]["params"].update({"from": "human:mallory"}),
        lambda entry: entry["envelope"].update(id="other"),
        lambda entry: entry.update(arrived="2001-01-01T00:00:00.000Z"),
        lambda entry: entry.update(seq=entry["seq"] + 1),
        lambda entry: entry.update(seq=bool(entry["seq"])),
        lambda entry: entry.update(prev_hash="sha256:" + "1" * 64),
        lambda entry: entry.update(outcome={"status": "refused", "code": -32011}),
        lambda entry: entry.update(envelope=None),
        lambda entry: entry.clear(),
    ],
)
@pytest.mark.parametrize("name", ["unsigned", "signed"])
def test_a_change_to_any_field_of_any_entry_is_named(files, name, change):
    for seq, document in each_entry(json.loads(files[name])):
        change(document["entries"][seq])
        # Only the header's head follows the last entry, which cannot tell a changed link from what it links.
        assert blamed(document) in ({seq - 1, seq} if seq == document["count"] - 1 else {seq})


def test_a_removed_repeated_or_moved_entry_is_named(unsigned):
    for seq, document in each_entry(unsigned):
        entries = document["entries"]
        assert blamed(document | {"entries": entries[:seq] + entries[seq + 1 :]}) == seq
        assert blamed(document | {"entries": entries[: seq + 1] + entries[seq:]}) == seq + 1
        if seq:
            entries[seq - 1], entries[seq] = entries[seq], entries[seq - 1]
            assert blamed(document) == seq - 1


def test_signatures_show_a_removal_or_a_move_after_the_chain_is_redone(signed):
    for seq, document in each_entry(signed)[:-1]:
        entries = document["entries"]
        removed = deepcopy(entries[:seq] + entries[seq + 1 :])
        assert blamed(rechained(document | {"entries": removed}), trusted=TRUSTED) == seq
        entries[seq], entries[seq + 1] = entries[seq + 1], entries[seq]
        assert blamed(rechained(document), trusted=TRUSTED) == seq


def test_entries_signed_again_with_another_key_are_named(signed):
    for seq, document in each_entry(signed):
        to_the_end = range(seq, signed["count"])
        assert problem(rechained(deepcopy(document), sign_from=[seq]), trusted=TRUSTED)
        assert blamed(rechained(document, sign_from=to_the_end), trusted=TRUSTED) == seq


def test_signatures_cannot_be_stripped_or_respelled(signed):
    for seq, document in each_entry(signed):
        envelope = document["entries"][seq]["envelope"]
        # The last character before the padding has four bits that decoders ignore.
        envelope["sig"] = envelope["sig"][:-3] + chr(ord(envelope["sig"][-3]) + 1) + "=="
        assert blamed(rechained(document)) == seq
        del envelope["sig"]
        assert blamed(rechained(document)) == seq


def test_only_an_earlier_head_shows_a_cut_tail(signed):
    cut = rechained(signed | {"entries": signed["entries"][:10]})
    assert problem(cut, trusted=TRUSTED) is None
    assert blamed(cut, earlier=head_of(signed)) == 10
    assert problem(signed, earlier=head_of(cut)) is None


def test_only_an_earlier_head_shows_an_unsigned_log_that_was_redone(unsigned):
    earlier = head_of(unsigned)
    unsigned["entries"][5]["envelope"]["params"]["from"] = "human:mallory"
    assert problem(rechained(unsigned)) is None
    assert "do not end in the earlier head" in problem(rechained(unsigned), earlier)


def test_a_second_value_for_a_key_cannot_hide_beside_the_hashed_one(files):
    assert "entry" in problem(files["signed"].replace('"amount":500', '"amount":5,"amount":500'))
    assert "not an export" in problem(files["signed"].replace("\n]}", '],"entries":[]}'))


def test_a_header_cannot_name_another_workspace(signed):
    assert "another workspace" in problem(signed | {"workspace": "wsp_other"})


@pytest.mark.parametrize("text", ["", "[]", "{}", "hello", '{"entries":[]}', '{"count":' + "[" * 5000])
def test_another_kind_of_file_is_said_to_be_one(text):
    assert "not an export" in problem(text)


def test_a_file_that_was_cut_anywhere_fails(files):
    text = files["unsigned"].rstrip()
    assert all(problem(text[:size]) for size in [*range(0, len(text), 211), len(text) - 1])
    assert "entry 3 is cut short" in problem("\n".join(text.splitlines()[:5])[:-20])


def test_verifying_holds_one_entry_at_a_time(unsigned, tmp_path):
    entry = unsigned["entries"][-1]
    entry["envelope"]["params"]["padding"] = "x" * 5000
    path = tmp_path / "long.json"
    path.write_text(json.dumps(rechained(unsigned | {"entries": [dict(entry) for _ in range(1000)]})))
    chain = AgentChain()
    tracemalloc.start()
    with path.open() as file:
        export.Export(file).verify(chain)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert chain.count == 1000
    assert peak < path.stat().st_size / 5
