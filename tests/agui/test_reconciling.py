"""Reconciling only what changed gives what reconciling everything gives."""

import random

import pytest

from pausepoint.wire import history
from tests.support.build import assistant, call, holder, pause, tool, user


def by_id(calls):
    return {each.id: each for each in calls}


def any_call(chance, call_id, message_id):
    return pause(call_id, chance.choice(["open", "succeeded", "failed"]), message_id=message_id)


def any_message(chance):
    """Ids are few, so that messages often repeat an id, hold a call again, or answer an old one."""
    message_id, call_ids = f"m{chance.randrange(8)}", chance.sample("abcdefx", chance.randint(1, 2))
    return chance.choice(
        [
            user(message_id),
            assistant(message_id),
            holder(*call_ids, id=message_id, arguments=chance.choice(['{"amount":10}', "forged"])),
            tool(call_ids[0], "forged", id=chance.choice([message_id, f"r_{call_ids[0]}"])),
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_it_agrees_with_reconciling_everything(seed):
    chance = random.Random(seed)
    for _ in range(500):
        recorded = by_id(any_call(chance, call_id, f"m{chance.randrange(8)}") for call_id in "abcdef")
        stored = history.reconcile([any_message(chance) for _ in range(chance.randrange(10))], recorded)
        calls = recorded | by_id(
            any_call(chance, old.id, old.message_id) for old in recorded.values() if chance.random() < 0.1
        )
        if chance.random() < 0.3:
            calls["new"] = any_call(chance, "new", f"m{chance.randrange(8)}")
        sent = [message for message in stored if chance.random() < 0.95]
        for _ in range(chance.randrange(3)):
            sent.insert(chance.choice([len(sent), chance.randint(0, len(sent))]), any_message(chance))
        reply_ids = {c: chance.choice([f"r_{c}", "mine"]) for c in "abcdef" if chance.random() < 0.1}

        changed = history.reconcile_changes(sent, calls, reply_ids, stored, recorded)

        assert changed == history.reconcile(sent, calls, reply_ids)


def test_the_past_is_not_built_again():
    recorded = by_id([call("old"), pause("last")])
    stored = history.reconcile([user("u"), holder("old"), holder("last")], recorded)
    calls = recorded | by_id([pause("last", "succeeded")])

    changed = history.reconcile_changes([*stored, user("thanks")], calls, {}, stored, recorded)

    assert [message["id"] for message in changed] == ["u", "m_old", "r_old", "m_last", "r_last", "thanks"]
    assert all(kept is held for kept, held in zip(changed[:3], stored, strict=False))
