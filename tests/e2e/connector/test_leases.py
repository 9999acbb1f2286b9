"""The scheduler's decisions, its tickets and its settings."""

import json

import pytest

from baton_vllm.leases import Borrower, Lender
from baton_vllm.orders import Load, Orders
from baton_vllm.settings import Settings, SettingsError
from baton_vllm.ticket import RELEASE_KEY, Peer, Ticket, TicketError, digest_prompt, read_room

TICKET = Ticket(room=2**64 - 1, tokens=40, lease_seconds=30, senders=(Peer("10.0.0.1", 9),))


def step(side, *now):
    orders = Orders()
    side.write_orders(orders, *now)
    return orders


def waiting():
    borrower = Borrower(16)
    borrower.admit("r", TICKET, prompt_tokens=40, digest=5, now=100)
    return borrower


def test_a_prompt_is_offered_once_and_held_when_its_request_ends():
    lender = Lender(16)
    offer = lender.offer("r", 33, 5, [7, 3, 9, 4])
    assert (step(lender).offers, offer.blocks) == ([offer], [7, 3, 9])
    assert lender.offer("r", 33, 5, [7, 3, 9]) == offer
    lender.hold("r")
    assert step(lender) == Orders(holds={offer.room: "r"})
    assert step(lender) == Orders()


@pytest.mark.parametrize("told", [True, False])
def test_a_preempted_request_gets_a_new_room(told):
    lender = Lender(16)
    old = lender.offer("r", 16, 5, [7])
    step(lender)
    if told:
        lender.withdraw("r")
    new = lender.offer("r", 16, 5, [8])
    orders = step(lender)
    assert (orders.offers, list(orders.withdrawals)) == ([new], [old.room])
    assert new.room != old.room


def test_only_a_room_that_is_held_can_be_released():
    lender = Lender(16)
    room = lender.offer("r", 16, 5, [7]).room
    lender.release(room)
    lender.hold("r")
    lender.release(room ^ 1)
    assert not step(lender).withdrawals
    lender.release(room)
    assert list(step(lender).withdrawals) == [room]
    lender.on_sent("r")
    lender.release(room)
    assert step(lender) == Orders()


def test_decode_loads_from_the_end_of_its_own_prefix_and_only_once():
    borrower = waiting()
    assert [borrower.match("r", held) for held in (0, 32, 16)] == [40, 8, 24]
    borrower.load("r", 24, [4, 5, 6, 7])
    assert step(borrower, 100) == Orders(loads={"r": Load(TICKET, 5, 16, [5, 6])})
    assert borrower.match("r", 0) == 0
    borrower.drop("r", "it ended")
    assert step(borrower, 999) == Orders()


def test_a_lease_is_renewed_for_as_long_as_its_request_waits():
    borrower = waiting()
    renewed = [now for now in range(100, 120) if step(borrower, now).renewals == [TICKET]]
    assert renewed == [105, 110, 115]


def test_a_ticket_that_will_not_be_used_is_refused_once():
    for end in [lambda b: b.drop("r", "aborted"), lambda b: b.load("r", 0, [4, 5, 6])]:
        borrower = waiting()
        end(borrower)
        end(borrower)
        orders = step(borrower, 999)
        assert [ticket for ticket, _ in orders.refusals] == [TICKET]
        assert orders == Orders(refusals=orders.refusals)


def test_a_load_that_vllm_cuts_short_fails_and_writes_nothing():
    borrower = waiting()
    borrower.match("r", 0)
    borrower.load("r", 32, [4, 5])
    orders = step(borrower, 100)
    assert orders.failed_loads == {"r": "vLLM made room for 32 tokens, and not 40"}
    assert (orders.loads, len(orders.refusals)) == ({}, 1)


def test_a_ticket_for_a_longer_prompt_fails_with_both_numbers():
    borrower = Borrower(16)
    borrower.admit("r", TICKET, prompt_tokens=20, digest=5, now=0)
    borrower.load("r", borrower.match("r", 16), [4, 5])
    orders = step(borrower, 999)
    reason = "the ticket is for 40 tokens, and the prompt has 20"
    assert orders == Orders(failed_loads={"r": reason}, refusals=[(TICKET, reason)])


def test_a_ticket_survives_json_and_names_its_room_for_the_release():
    params = json.loads(json.dumps(TICKET.to_params()), parse_float=pytest.fail)
    assert Ticket.from_params(params) == TICKET
    assert read_room(params["baton_release"][RELEASE_KEY]) == TICKET.room


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("room", [None, 5, "5", "g" * 16, "0" * 17, "0" * 16 + "\n"]),
        ("tokens", [None, 0, -1, True, 1.5, "9"]),
        ("lease_seconds", [None, 0, "30", True, float("nan"), float("inf")]),
        ("senders", [None, [], "h:1", [["h"]], [["h", 0]], [["h", 65536]], [["h\0", 1]], [[1, 1]]]),
    ],
)
def test_a_bad_ticket_is_refused_by_the_fields_name(field, values):
    for value in values:
        params = TICKET.to_params()
        params["baton"][field] = value
        with pytest.raises(TicketError, match=field):
            Ticket.from_params(params)


def test_the_digest_depends_on_the_ids_the_salt_and_the_adapter():
    prompts = [([1, 2], None, None), ([2, 1], None, None), ([1, 2], "a", None), ([1, 2], None, "a")]
    assert len({digest_prompt(*prompt) for prompt in prompts * 2}) == 4


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"secret_file": ""}, "secret_file: is required"),
        ({"secret": "x"}, "secret: unknown key; there are secret_file, library"),
        ({"port": "80"}, "port: expected a whole number from 0 up, found '80'"),
        ({"port": 65536}, "port: expected at most 65535"),
        ({"lease_seconds": 0}, "lease_seconds: expected seconds"),
        ({"host": 1}, "host: expected a string"),
    ],
)
def test_a_bad_setting_is_refused_by_name(config, message):
    with pytest.raises(SettingsError, match=f"kv_connector_extra_config.{message}"):
        Settings.read({"secret_file": "s"} | config)


def test_the_secret_is_read_from_its_file_and_never_shown(tmp_path):
    settings = Settings.read({"secret_file": str(tmp_path / "secret")})
    with pytest.raises(SettingsError, match="No such file"):
        settings.read_secret()
    (tmp_path / "secret").write_text("hunter2\n")
    with pytest.raises(SettingsError, match="has 7 bytes, and needs 16") as error:
        settings.read_secret()
    assert "hunter2" not in str(error.value)
    (tmp_path / "secret").write_text("0123456789abcdef\r\n")
    assert settings.read_secret() == b"0123456789abcdef"


def test_each_rank_takes_the_next_port_unless_any_will_do():
    assert (Settings(port=9000).port_of(3), Settings().port_of(3)) == (9003, 0)
    with pytest.raises(SettingsError, match="leaves no port for rank 3"):
        Settings(port=65534).port_of(3)
