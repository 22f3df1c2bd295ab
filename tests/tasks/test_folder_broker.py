"""The broker in a folder delivers intact messages, and discards every other file."""

import pytest

from mcpcenter.tasks.celery_app import app


@pytest.mark.parametrize("garble", [lambda text: b"", lambda text: text[:40], lambda text: b"{}", bytes.swapcase])
def test_a_garbled_message_is_discarded_and_the_next_is_delivered(tmp_path, garble):
    with app.connection(transport_options={"folder": tmp_path}) as broker, broker.SimpleQueue("test") as queue:
        queue.put("first")
        [file] = tmp_path.iterdir()
        file.write_bytes(garble(file.read_bytes()))
        queue.put("second")
        message = queue.get_nowait()
        message.ack()
    assert message.payload == "second"
    assert list(tmp_path.iterdir()) == []


def test_a_folder_that_was_deleted_is_made_again(tmp_path):
    with app.connection(transport_options={"folder": tmp_path / "gone"}) as broker, broker.SimpleQueue("test") as queue:
        queue.put("message")
        message = queue.get_nowait()
        message.ack()
    assert message.payload == "message"
