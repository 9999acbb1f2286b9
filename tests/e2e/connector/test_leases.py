"""The scheduler's decisions, its tickets and its settings."""

import json
from dataclasses import replace

import pytest

from baton_vllm.budget import Budget, BudgetError, check_budget
from baton_vllm.groups import Group, Keeps
from baton_vllm.leases import BlocksError, Borrower, Lender, Prompt
from baton_vllm.orders import Orders
from baton_vllm.settings import Settings, SettingsError
from baton_vllm.ticket import (
    RELEASE_KEY,
    Peer,
    Source,
    Ticket,
    TicketError,
    digest_prompt,
    read_room,
)

FULL, WINDOW = Group(Keeps.ALL, 16), Group(Keeps.WINDOW, 8, 20)
TICKET = Ticket(2**64 - 1, 40, 30, (Peer("10.0.0.1", 9),), (Source(FULL.kind, (0,)),))
MIXED = replace(TICKET, groups=(*TICKET.groups, Source(WINDOW.kind, (0,))))


def step(side, *now):
    orders = Orders()
    side.write_orders(orders, *now)
    return orders


def waiting():
    borrower = Borrower([FULL])
    borrower.admit("r", TICKET, prompt_tokens=40, digest=5, now=100)
    return borrower


def compute(lender, tokens, blocks):
    return lender.advance("r", Prompt(tokens, tokens, 5), tokens, lambda: [blocks])


def offered(orders):
    return [(move.rows, move.blocks) for _, move in orders.offers]


def test_a_prompt_is_offered_once_and_held_when_its_request_ends():
    lender = Lender([FULL], TICKET, 64)
    ticket = compute(lender, 33, [7, 3, 9, 4])
    assert offered(step(lender)) == [(33, [7, 3, 9])]
    assert lender.hold("r", Prompt(33, 33, 5), [[7, 3, 9]]) == ticket
    assert step(lender) == Orders(holds=[(ticket, "r")])
    assert step(lender) == Orders()


@pytest.mark.parametrize("told", [True, False])
def test_a_preempted_request_gets_a_new_room(told):
    lender = Lender([FULL], TICKET, 64)
    old = compute(lender, 16, [7])
    step(lender)
    if told:
        lender.withdraw("r")
    new = lender.hold("r", Prompt(16, 16, 5), [[8]])
    orders = step(lender)
    assert (offered(orders), [ticket for ticket, _ in orders.withdrawals]) == ([(16, [8])], [old])
    assert new.room != old.room


def test_only_a_room_that_is_held_can_be_released():
    lender = Lender([FULL], TICKET, 64)
    ticket = compute(lender, 16, [7])
    lender.release(ticket.room)
    lender.hold("r", Prompt(16, 16, 5), [[7]])
    lender.release(ticket.room ^ 1)
    assert not step(lender).withdrawals
    lender.release(ticket.room)
    assert step(lender).withdrawals == [(ticket, "the router released the cache")]
    lender.on_sent("r")
    lender.release(ticket.room)
    assert step(lender) == Orders()


@pytest.mark.parametrize(
    ("is_awaited", "rewritten", "rows_by_step"),
    [
        (False, 0, [[], [], [], [], [], [550]]),
        (True, 0, [[], [], [288], [400], [496], [550, 550]]),
        (True, 5, [[], [], [288], [384], [480], [545, 545]]),
    ],
)
def test_a_decode_that_waits_is_offered_the_last_chunks_one_by_one(
    is_awaited, rewritten, rows_by_step
):
    lender, prompt = Lender([FULL], TICKET, 100, rewritten), Prompt(550, 550 - rewritten, 5)
    for computed, rows in zip([100, 200, 300, 400, 500, 550], rows_by_step, strict=True):
        allocated = [range(-(-computed // 16))]
        lender.advance("r", prompt, computed, lambda tables=allocated: tables, is_awaited)
        assert [move.rows for _, move in step(lender).offers] == rows


def test_a_freed_block_is_neither_offered_nor_loaded_into():
    tables = [[1, 2, 3], [None, None, None, 4, 5]]
    with pytest.raises(BlocksError, match="vLLM has 2 of the 3 blocks of a window"):
        Lender([FULL, WINDOW], MIXED, 64).hold("r", Prompt(40, 40, 5), tables)
    borrower = Borrower([FULL, WINDOW])
    borrower.admit("r", MIXED, prompt_tokens=41, digest=5, now=0)
    borrower.load("r", borrower.match("r", 0), tables)
    orders = step(borrower, 0)
    assert (orders.loads, list(orders.failed_loads)) == ({}, ["r"])


@pytest.mark.parametrize(
    ("ticket", "prompt_tokens", "reason"),
    [
        (MIXED, 40, "the ticket is for 40 tokens, and the prompt has 40"),
        (
            TICKET,
            41,
            "decode has ['full attention', 'a window of the last 20 tokens in blocks of 8']",
        ),
        (
            replace(
                TICKET, groups=(*TICKET.groups, Source(replace(WINDOW, block_size=4).kind, (0,)))
            ),
            41,
            "the same --block-size, or with --disable-hybrid-kv-cache-manager",
        ),
    ],
)
def test_a_window_is_loaded_only_from_its_like_and_before_the_last_token(
    ticket, prompt_tokens, reason
):
    borrower = Borrower([FULL, WINDOW])
    borrower.admit("r", ticket, prompt_tokens, digest=5, now=0)
    borrower.load("r", borrower.match("r", 0), [])
    assert reason in step(borrower, 0).failed_loads["r"]


def test_decode_loads_from_the_end_of_its_own_prefix_and_only_once():
    borrower = waiting()
    assert [borrower.match("r", held) for held in (0, 32, 16)] == [40, 8, 24]
    borrower.load("r", 24, [[4, 5, 6, 7]])
    (move,) = step(borrower, 100).loads["r"].moves
    assert (move.part.room, move.rows, move.first_row, move.blocks) == (TICKET.room, 40, 16, [5, 6])
    assert borrower.match("r", 0) == 0
    borrower.drop("r", "it ended")
    assert step(borrower, 999) == Orders()


def test_a_lease_is_renewed_for_as_long_as_its_request_waits():
    borrower = waiting()
    renewed = [now for now in range(100, 120) if step(borrower, now).renewals == [TICKET]]
    assert renewed == [105, 110, 115]


def test_a_ticket_that_will_not_be_used_is_refused_once():
    borrower = waiting()
    borrower.drop("r", "aborted")
    borrower.drop("r", "aborted")
    orders = step(borrower, 999)
    assert [ticket for ticket, _ in orders.refusals] == [TICKET]
    assert orders == Orders(refusals=orders.refusals)


def test_a_load_that_vllm_cuts_short_fails_and_writes_nothing():
    borrower = waiting()
    borrower.match("r", 0)
    borrower.load("r", 32, [[4, 5]])
    orders = step(borrower, 100)
    assert orders.failed_loads == {"r": "vLLM made room for 32 tokens, and not 40"}
    assert (orders.loads, len(orders.refusals)) == ({}, 1)


def test_a_ticket_for_a_longer_prompt_fails_with_both_numbers():
    borrower = Borrower([FULL])
    borrower.admit("r", TICKET, prompt_tokens=20, digest=5, now=0)
    borrower.load("r", borrower.match("r", 16), [[4, 5]])
    orders = step(borrower, 999)
    reason = "the ticket is for 40 tokens, and the prompt has 20"
    assert orders == Orders(failed_loads={"r": reason}, refusals=[(TICKET, reason)])


def test_a_ticket_survives_json_and_names_its_room_for_the_release():
    ticket = replace(MIXED, cuts=(16,))
    params = json.loads(json.dumps(ticket.to_params()), parse_float=pytest.fail)
    assert Ticket.from_params(params) == ticket
    assert [part.room for part in ticket.parts()] == [2**64 - 1, 0, 1]
    assert read_room(params["baton_release"][RELEASE_KEY]) == TICKET.room


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("room", [None, 5, "5", "g" * 16, "0" * 17, "0" * 16 + "\n"]),
        ("tokens", [None, -1, True, 1.5, "9"]),
        ("cuts", [None, [0], [40], [8, 8], [1.5], list(range(1, 20))]),
        ("groups", [None, [], [["a"]], [["a", []]], [["a", [1]]], [["a", [0, 0]]], [[1, [0]]]]),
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


def test_the_digest_depends_on_the_ids_the_salt_the_adapter_and_the_images():
    prompts = [([1, 2], None, None), ([2, 1], None, None), ([1, 2], "a", None), ([1, 2], None, "a")]
    prompts += [([1, 2], None, None, [image]) for image in [("a", 0), ("b", 0), ("a", 1)]]
    assert len({digest_prompt(*prompt) for prompt in prompts * 2}) == 7


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"secret_file": ""}, "secret_file: is required"),
        ({"secret": "x"}, "secret: unknown key; there are secret_file, library"),
        ({"port": "80"}, "port: expected a whole number from 0 up, found '80'"),
        ({"port": 65536}, "port: expected at most 65535"),
        ({"lease_seconds": 0}, "lease_seconds: expected seconds"),
        ({"host": 1}, "host: expected a string"),
        ({"tls": 1}, "tls: expected true or false, found 1"),
        ({"transport": "ipc,rdma"}, "transport: expected auto, or some of ipc,shm,fabric"),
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


def test_auto_leaves_out_the_transports_that_would_harm_the_engine():
    engines = [(False, False), (True, False), (False, True), (True, True)]
    transports = [Settings().for_engine(*engine).transport for engine in engines]
    assert transports == ["auto", "auto,-ipc,-fabric", "auto,-nccl", "auto,-ipc,-fabric,-nccl"]
    asleep = Settings().for_engine(sleeps=True, spans_gpus=False)
    assert [asleep.may_use(name) for name in ("ipc", "fabric", "tcp")] == [False, False, True]
    assert Settings(transport="nccl").for_engine(True, True).transport == "nccl"


def test_each_rank_takes_the_next_port_unless_any_will_do():
    assert (Settings(port=9000).port_of(3), Settings().port_of(3)) == (9003, 0)
    with pytest.raises(SettingsError, match="leaves no port for rank 3"):
        Settings(port=65534).port_of(3)


def test_a_gpu_without_room_is_refused_with_the_flag_that_makes_it():
    gib = 2**30
    default = Budget(total_bytes=80 * gib, free_bytes=5 * gib, utilization=1.0, cache_bytes=None)
    with pytest.raises(BudgetError, match="1024 MiB.*ReserveMemory.*utilization 0.987 or less"):
        check_budget(default, gib)
    check_budget(replace(default, utilization=0.987), gib)
    fixed = replace(default, cache_bytes=60 * gib)
    check_budget(fixed, 5 * gib)
    with pytest.raises(BudgetError, match=f"--kv-cache-memory-bytes {59 * gib} or less"):
        check_budget(fixed, 6 * gib)
