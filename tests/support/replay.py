"""Replaying a log through a stock CHAP coordinator, which holds the whole workspace in memory."""

from chap_coordinator import ZERO_HASH, Coordinator, CoordinatorOptions


def replay(entries):
    """Dispatch every entry afresh and return the head. A log under one key has its signatures checked too."""
    if not entries:
        return ZERO_HASH
    return replayed(entries).get_workspace(entries[0]["envelope"]["params"]["workspace"]).chain_head


def replayed(entries):
    """The coordinator after the replay."""
    envelopes = [entry["envelope"] for entry in entries]
    keys = {envelope["sig"].split(":")[1] if "sig" in envelope else None for envelope in envelopes}
    signed = len(keys) == 1 and None not in keys
    coordinator = Coordinator(CoordinatorOptions(enable_chain=True, require_signatures=signed))
    # A coordinator's two inputs besides the envelopes: its clock, and the ids that it gives to new objects.
    coordinator._advance_clock = lambda: entry["arrived"]
    coordinator.ids.task_id = lambda: entry["envelope"]["params"]["new_task_id"]
    coordinator.ids.artefact_id = lambda: f"art_{entry['envelope']['id']}"
    for entry in entries:
        response = coordinator.dispatch(entry["envelope"])
        assert "error" not in response, f"entry {entry['seq']}: {response['error']}"
    workspace = coordinator.get_workspace(envelopes[0]["params"]["workspace"])
    assert [entry.to_dict() for entry in workspace.audit] == entries
    return coordinator
