"""Many SGLang servers with no requests, each at a loopback address of its own."""

import asyncio
import json
import resource
import threading

import zmq

from harness.fleet import free_ports


class IdleEngines:
    """They answer probes, and accept subscribers to their KV events."""

    def __init__(self, count):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self.hosts = [f"127.1.{n // 250}.{n % 250 + 1}" for n in range(count)]
        self.port = free_ports(2)
        events = {"publisher": "zmq", "endpoint": f"tcp://*:{self.port + 1}"}
        self.info = {"disaggregation_mode": "null", "page_size": 16, "max_req_input_len": 4090}
        self.info["kv_events_config"] = json.dumps(events)
        self.probes, self.connections = 0, set()
        self.publisher = zmq.Context.instance().socket(zmq.PUB)
        for host in self.hosts:
            self.publisher.bind(f"tcp://{host}:{self.port + 1}")
        self.loop = asyncio.new_event_loop()
        listen = asyncio.start_server(self.answer, self.hosts, self.port)
        self.server = self.loop.run_until_complete(listen)
        self.thread = threading.Thread(target=self.loop.run_forever)
        self.thread.start()

    async def answer(self, reader, writer):
        self.connections.add(writer)
        try:
            while True:
                path = (await reader.readuntil(b"\r\n\r\n")).split()[1]
                self.probes += path == b"/health"
                content = self.info if path == b"/server_info" else {"data": [{"id": "served"}]}
                body = json.dumps(content).encode()
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        except (asyncio.IncompleteReadError, ConnectionError):
            self.connections.remove(writer)
            writer.close()

    async def end_connections(self):
        self.server.close()
        for writer in self.connections:
            writer.close()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    def close(self):
        asyncio.run_coroutine_threadsafe(self.end_connections(), self.loop).result(60)
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.publisher.close(linger=0)
