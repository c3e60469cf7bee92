from pausepoint.cli.text import visible


def test_characters_that_draw_nothing_are_escaped():
    assert visible("a\u3164\U000e0100\u202e\x1bé") == r"a\u3164\U000e0100\u202e\x1bé"
