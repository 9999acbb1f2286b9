"""The router's connection to a publisher of KV events, which here is libzmq itself."""

import time

import msgpack
import pytest
import zmq

from bench.measure import thread_cpu_seconds
from harness.fleet import free_ports, wait_for
from mock_worker import says


def batch(sequence, handles):
    stored = ["BlockStored", handles, None, [1000 + sequence] * 16 * len(handles), 16]
    return [sequence.to_bytes(8, "big"), msgpack.packb([0.0, [stored], 0])]


class Publisher:
    def __init__(self, socket):
        self.socket = socket
        self.socket.rcvtimeo = 20_000
        self.port = free_ports()

    def bind(self):
        self.socket.bind(f"tcp://127.0.0.1:{self.port}")

    def await_subscription(self):
        assert self.socket.recv() == b"\x01"

    def store(self, sequence, handles):
        self.socket.send_multipart([b"topic", *batch(sequence, handles)])


@pytest.fixture
def publisher():
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.linger = socket.sndhwm = 0
        yield Publisher(socket)


@pytest.fixture
def follow(fleet, mock):
    def start(port, **settings):
        events = {"endpoint_port_base": port, "block_size": 16}
        worker = mock("both", says([1]), kv_events=events)
        worker.settings |= settings
        return fleet.router(worker)

    return start


def wait_for_blocks(router, blocks):
    wait_for(lambda: router.ranks("both")[0]["indexed_blocks"] == blocks, f"{blocks} blocks")


def test_missed_events_with_no_replay_drop_that_ranks_index(publisher, follow):
    publisher.bind()
    router = follow(publisher.port)
    publisher.await_subscription()
    publisher.store(0, [1, 2])
    publisher.store(1, [-3])
    wait_for_blocks(router, 3)
    publisher.store(4, [5])
    wait_for_blocks(router, 1)
    assert "2 batches of KV events were missed" in router.log()


def test_a_batch_that_cannot_be_read_drops_that_ranks_index(publisher, follow):
    publisher.bind()
    router = follow(publisher.port)
    publisher.await_subscription()
    publisher.store(0, [1, 2])
    wait_for_blocks(router, 2)
    publisher.socket.send_multipart([b"topic", (1).to_bytes(8, "big"), b"\xc1"])
    publisher.store(2, [5])
    wait_for_blocks(router, 1)
    assert "is not understood (1 so far), so its cache is known only from here" in router.log()


def test_a_publisher_that_starts_late_is_followed(publisher, follow):
    router = follow(publisher.port)
    publisher.bind()
    publisher.await_subscription()
    publisher.store(0, [1])
    wait_for_blocks(router, 1)


def test_a_busy_feed_loses_nothing_and_its_end_is_noticed(publisher, follow):
    publisher.bind()
    router = follow(publisher.port)
    publisher.await_subscription()
    blocks = 0
    for sequence in range(300):
        # The large ones take several reads.
        count = 12_000 if sequence % 100 == 50 else 1 + sequence % 7
        publisher.store(sequence, list(range(blocks, blocks + count)))
        blocks += count
        time.sleep(0.001)
    wait_for_blocks(router, blocks)
    assert "missed" not in router.log()
    publisher.socket.close()
    wait_for_blocks(router, 0)


def test_what_an_engine_drops_of_a_replay_is_asked_for_again(publisher, follow):
    with zmq.Context() as context, context.socket(zmq.ROUTER) as replay:
        replay.rcvtimeo = 20_000
        port = replay.bind_to_random_port("tcp://127.0.0.1")
        router = follow(publisher.port, kv_replay=f"tcp://127.0.0.1:{port}")
        publisher.bind()
        # The first answer has a gap, and the second lacks its end.
        for first, sequences in [(0, [0, 1, 4]), (2, [2, 3]), (4, [4, 5])]:
            client, _, asked = replay.recv_multipart()
            assert int.from_bytes(asked, "big") == first
            for sequence in sequences:
                replay.send_multipart([client, b"", *batch(sequence, [sequence])])
        replay.send_multipart([client, b"", b"\xff" * 8, b""])
        wait_for_blocks(router, 6)
        assert not replay.poll(2500)
    assert "missed" not in router.log()


def test_a_publisher_with_heartbeats_keeps_its_connection(publisher, follow):
    publisher.socket.heartbeat_ivl = 20
    publisher.socket.heartbeat_timeout = 1000
    publisher.bind()
    router = follow(publisher.port)
    publisher.await_subscription()
    publisher.store(0, [1])
    assert not publisher.socket.poll(2000), "the subscription has ended"
    wait_for_blocks(router, 1)


@pytest.mark.parametrize(
    ("kind", "has_password", "cause"),
    [
        (zmq.ROUTER, False, "another type of ZeroMQ socket"),
        (zmq.PUB, True, "security mechanism"),
    ],
)
def test_a_socket_that_cannot_be_followed_is_named_once(follow, kind, has_password, cause):
    with zmq.Context() as context, context.socket(kind) as socket:
        socket.plain_server = has_password
        port = socket.bind_to_random_port("tcp://127.0.0.1")
        router = follow(port)
        warning = f"cannot follow the KV events at tcp://127.0.0.1:{port}: "
        wait_for(lambda: warning in router.log(), "the warning")
        time.sleep(0.5)
        assert router.log().count(warning) == 1
        assert cause in router.log()


def test_the_time_of_reading_events_is_counted_for_their_thread(publisher, follow):
    publisher.bind()
    router = follow(publisher.port)
    publisher.await_subscription()
    before = router.metric("baton_event_seconds_total", 'thread="0"')
    publisher.store(0, list(range(1000)))
    wait_for_blocks(router, 1000)
    spent = router.metric("baton_event_seconds_total", 'thread="0"')
    assert before < spent <= thread_cpu_seconds(router.popen.pid, "events")
