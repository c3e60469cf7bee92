import pytest
from pydantic import SecretStr

from pausepoint.audit import keys
from pausepoint.audit.keys import PublicKey, SigningKey
from pausepoint.audit.ledger import Ledger
from pausepoint.errors import ConfigurationError
from tests.audit.scribe import Scribe
from tests.support.replay import replay, replayed


def public(signing_key):
    return SigningKey(signing_key).public


def test_a_first_key_vouches_for_the_entries_before_it(scribe, signing_key):
    call = scribe.open()
    unsigned = scribe.log.size
    signed = scribe.carry_on(signing_key).start()
    assert signed.verify(trusted=[public(signing_key)]).ok
    signed.decide(call)

    result = signed.verify(trusted=[public(signing_key)])
    assert (result.problem, result.signed) == (None, result.count - unsigned)
    workspace = replayed(signed.entries).get_workspace("wsp_support")
    assert workspace.chain_head == result.head
    assert "security-signed/1.0" in workspace.profiles


def test_starting_again_with_the_same_key_writes_nothing(database, signing_key):
    scribe = Scribe(database, signing_key).start()
    assert scribe.entries == []
    scribe.open()
    before = scribe.entries
    assert scribe.start().entries == before


def test_a_new_key_takes_over_without_the_old_one(database, signing_key):
    old = Scribe(database, signing_key).start()
    call = old.open()
    handover, new_key = old.log.size, keys.generate()
    new = old.carry_on(new_key).start()
    new.decide(call)

    assert new.verify(trusted=[public(new_key)]).ok
    assert new.verify(trusted=[public(signing_key)]).problem.startswith(
        f"entry {handover} is not signed with"
    )
    assert replay(new.entries) == new.log.head.hash


def test_a_replaced_key_can_neither_start_nor_record(database, signing_key):
    old = Scribe(database, signing_key).start()
    call = old.open()
    for _ in range(2):
        old.carry_on(keys.generate()).start()
    for attempt in (old.start, lambda: old.decide(call)):
        with pytest.raises(ConfigurationError, match=f"holds key {public(signing_key).id}"):
            attempt()


def test_a_signed_log_takes_no_unsigned_entry(database, signing_key):
    signed = Scribe(database, signing_key).start()
    call = signed.open()
    keyless = signed.carry_on(None)
    for attempt in (keyless.start, lambda: keyless.decide(call)):
        with pytest.raises(ConfigurationError, match=r"PAUSEPOINT_SIGNING_KEY is not set.*pausepoint keygen"):
            attempt()
    assert signed.latest.status == "open"


def test_an_unsigned_log_does_not_pass_for_a_signed_one(scribe, signing_key):
    scribe.open()
    assert "no entry is signed" in scribe.verify(trusted=[public(signing_key)]).problem


def test_neither_half_of_a_key_is_taken_for_the_other_or_echoed(signing_key):
    for wrong in (str(public(signing_key)), signing_key[:-1], "hunter2"):
        with pytest.raises(ConfigurationError, match="PAUSEPOINT_SIGNING_KEY must be") as raised:
            Ledger(SecretStr(wrong))
        assert wrong not in str(raised.value)
    with pytest.raises(ConfigurationError, match="A public key must be") as raised:
        PublicKey.parse(signing_key)
    assert signing_key not in str(raised.value)
