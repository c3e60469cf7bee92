"""The side effect that every server's refund tool has."""

import json
import os
import time


def pay(order: str, amount: int) -> str:
    with open("refunds.jsonl", "a") as ledger:
        ledger.write(json.dumps({"order": order, "amount": amount}) + "\n")
    if amount == 13:
        raise TimeoutError("the bank did not answer")
    # The wait for a payment provider's reply.
    time.sleep(float(os.environ.get("REFUND_SECONDS", 0)))
    return f"Refunded {amount} for {order}"
