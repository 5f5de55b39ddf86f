"""Events in words."""

import pytest

from framelane.client.outputs.words import event_line, sentence

CROSSING = {"type": "cross", "line": "gate", "direction": "up", "id": 7, "label": "car", "time": 2}


def test_chat_and_the_terminal_tell_the_same_of_an_object():
    answers = {"colour": {"label": "red", "score": 0.9}, "plate": {"text": "AB 12"}}
    event = CROSSING | {"attributes": answers, "speed_kmh": 51.6}
    details = "(colour: red, plate: AB 12, 52 km/h)"
    assert sentence(event) == f"car 7 crossed gate going up {details}"
    assert event_line(event) == f"#7 car crossed gate going up at 2.00 s {details}"


@pytest.mark.parametrize(
    "own", [{"attributes": ["a"]}, {"attributes": {"a": 1}}, {"speed_kmh": "fast"}]
)
def test_a_custom_event_may_give_our_names_its_own_values(own):
    assert sentence({"type": "leave", "zone": "bay", "seconds": "few"} | own) == "leave"
    assert event_line(CROSSING | own) == "#7 car crossed gate going up at 2.00 s"
    assert event_line(CROSSING | {"time": None}).startswith("type cross, line gate")
