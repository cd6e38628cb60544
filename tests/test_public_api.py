from tests.public_api import LIST, lines


def test_the_public_api_is_as_listed():
    released, present = set(LIST.read_text().splitlines()), set(lines())
    assert sorted(released - present) == [], "these are released, and must keep working"
    assert sorted(present - released) == [], (
        "these become a promise: hide them, or run `python -m tests.public_api`"
    )
