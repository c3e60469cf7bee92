from pausepoint import testing
from pausepoint.demo import shop


def test_the_shop_allows_denies_and_asks_its_one_user():
    with testing.serve(shop.build(offline=True, authenticates=False)) as client:
        assert "Refunded 15 on A1" in client.send("refund 15 on A1").text
        assert "Only 45" in client.send("refund 50 on A1").text
        assert "no such order" in client.send("refund 5 on Z9").text

        [pause] = client.send("refund 120 on B2").pauses
        assert pause.details == {"Item": "Armchair", "Paid": "480", "Refunded so far": "0"}
        client.resume(pause.approve(grant={"expiresIn": 60, "budget": {"amount": 100}}))
        assert "Refunded 100 on B2" in client.send("refund 100 on B2").text
        assert len(client.send("refund 100 on B2").pauses) == 1

        both = client.send("refund 4200 on C3 and refund 4200 on C3").pauses
        assert client.resume(*(pause.approve() for pause in both)).text.count("Refunded 4200") == 1


def test_with_sign_in_a_large_refund_needs_a_lead_and_then_finance():
    with testing.serve(shop.build(offline=True, authenticates=True)) as client:
        [pause] = client.send("refund 900 on C3").pauses
        assert client.as_user("lee", ["lead"]).answer(pause.approve()).approvers == ["finance"]
        client.as_user("fay", ["finance"]).answer(pause.approve())
        assert "Refunded 900 on C3" in client.wait(pause).text
