import pytest

from pipeline.redaction import redact


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgresql+psycopg://me:hush@db:5432/x", "postgresql+psycopg://me:***@db:5432/x"),
        ("https://me:h@u/s:h@host/path", "https://me:***@host/path"),
        ("https://:hush@host", "https://:***@host"),
        ("postgresql://me@corp:hush@db/x", "postgresql://me@corp:***@db/x"),
        (
            "postgresql://db/x?user=me&password=hush&a=1",
            "postgresql://db/x?user=me&password=***&a=1",
        ),
        ("a://u:one@h and b://v:two@i failed", "a://u:***@h and b://v:***@i failed"),
    ],
)
def test_passwords_are_hidden(text, shown):
    assert redact(text) == shown


@pytest.mark.parametrize(
    "text", ["models:/houses@champion", "http://host:5000/#/runs", "sqlite:////a/b@c/mlflow.db"]
)
def test_other_addresses_are_left_alone(text):
    assert redact(text) == text


def test_the_pieces_of_a_password_that_a_driver_split_are_hidden():
    address = "postgresql://me:top@secret@db/x"
    assert (
        redact("cannot resolve 'secret@db'; stop", like=address) == "cannot resolve '***@db'; stop"
    )
