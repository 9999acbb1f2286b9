"""Busy, dead and stuck workers are told apart."""

import time

from client import chat, chat_body, chat_url, deltas, start_chat, text_of, words
from harness.fleet import wait_for
from harness.http import fetch
from harness.load import post_all
from mock_worker import hangs, refuses, says


def is_up(router, index=0):
    return router.workers()[index]["up"]


def wait_for_probes(worker, count):
    goal = worker.probes + count
    wait_for(lambda: worker.probes >= goal, "more probes")


def test_a_worker_whose_probes_time_out_while_it_gives_output_is_only_busy(fleet, mock):
    def script(leg):
        leg.begin()
        while leg.server.probe_seconds:
            leg.write(leg.frame(b"."))
            time.sleep(0.02)
        leg.end()

    worker = mock("both", script)
    router = fleet.router(worker, timeouts={"probe": "300ms"})
    worker.probe_seconds = 0.6
    with start_chat(router, max_tokens=3000, stream=True) as call:
        wait_for_probes(worker, 5)
        worker.probe_seconds = 0
        events = list(call.events())
    assert deltas(events)
    assert events[-1] == "[DONE]"
    assert "is down" not in router.log()


def test_a_silent_worker_leaves_after_three_probes_and_rejoins_after_two(fleet, mock):
    worker = mock("both", says(b"ok"))
    router = fleet.router(worker, timeouts={"probe": "200ms"})
    worker.probe_seconds = 0.4
    wait_for(lambda: "is down: " in router.log(), "it to leave")
    assert "missed probe 1 of 3: " in router.log()
    assert "missed probe 2 of 3: " in router.log()
    probes, worker.probe_seconds = worker.probes, 0
    router.wait_until_all_are_up()
    assert worker.probes - probes >= 2


def test_a_worker_that_answers_probes_and_finishes_nothing_is_taken_out(fleet, mock):
    stuck = mock("both", hangs)
    router = fleet.router(stuck, mock("both", says(b"ok")), timeouts={"first_token": "500ms"})
    replies = post_all(chat_url(router), [chat_body(words(seed, 40)) for seed in range(20)])
    assert {reply.text() for reply in replies} == {"ok"}
    wait_for(lambda: not is_up(router), "it to leave")
    assert router.workers()[0]["down_because"].startswith("it is stuck: ")

    # That it still answers does not bring it back.
    wait_for_probes(stuck, 4)
    assert not is_up(router)


def test_a_worker_that_drops_every_request_is_taken_out(fleet, mock):
    router = fleet.router(mock("both", lambda leg: leg.drop()), mock("both", says(b"ok")))
    replies = post_all(chat_url(router), [chat_body(words(seed, 40)) for seed in range(20)], 1)
    assert {reply.text() for reply in replies} == {"ok"}
    wait_for(lambda: not is_up(router), "it to leave")


def test_a_worker_that_hangs_is_found_though_its_clients_leave_first(fleet, mock):
    router = fleet.router(mock("both", hangs), timeouts={"first_token": "1s"})
    for seed in range(8):
        with start_chat(router, words(seed, 40)):
            time.sleep(0.3)
    wait_for(lambda: not is_up(router), "it to leave")


def test_one_request_with_many_choices_takes_no_worker_out(fleet, mock):
    worker = mock("both", hangs)
    router = fleet.router(worker, timeouts={"first_token": "300ms"})
    assert fetch(chat_url(router), chat_body(n=8))[0] == 504
    wait_for_probes(worker, 2)
    assert "is down" not in router.log()


def test_a_clients_mistakes_never_count_against_a_worker(fleet, mock):
    worker = mock("both", refuses)
    router = fleet.router(worker)
    assert {reply.status for reply in post_all(chat_url(router), [chat_body()] * 50)} == {400}
    wait_for_probes(worker, 2)
    assert "is down" not in router.log()


def test_a_request_on_which_every_worker_errs_counts_against_none(fleet, mock):
    workers = [mock("both", lambda leg: leg.reply(500, {})) for _ in range(2)]
    router = fleet.router(*workers)
    assert {reply.status for reply in post_all(chat_url(router), [chat_body()] * 50)} == {502}
    wait_for_probes(workers[0], 2)
    assert "is down" not in router.log()


def test_with_prefill_down_nothing_goes_to_decode_and_service_resumes_with_it(fleet):
    prefill, decode = fleet.worker("prefill"), fleet.worker("decode")
    prefill.kill()
    router = fleet.router(prefill, decode, wait=False)
    wait_for(lambda: is_up(router, 1), "decode")
    assert fetch(chat_url(router), chat_body())[0] == 503
    assert decode.total("tokens_generated") == 0

    fleet.restart(prefill)
    wait_for(router.is_ready, "prefill", 5)
    assert text_of(chat(router))
