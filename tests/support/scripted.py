"""A model that gives scripted replies, and one way to run both recovery drivers."""

import asyncio
import copy

from spinguard import arecover, recover

UNIT = "I will now check the configuration file again. "
LOOP = "Here is the plan: " + UNIT * 500
ANSWER = "The port is set in settings.toml."
QUESTION = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Where is the port set?"}]


def pieces(text, size=40):
    return [text[i : i + size] for i in range(0, len(text), size)]


class Model:
    """Each reply is a text or a list of items. The last is given again and again."""

    def __init__(self, *replies):
        self.replies = [pieces(reply) if isinstance(reply, str) else reply for reply in replies]
        self.requests, self.sampling = [], []
        self.open = self.sent = 0
        self.streams = []  # Held, so that only the driver can close them.

    def __call__(self, messages, **sampling):
        assert self.open == 0
        self.requests.append(copy.deepcopy(messages))
        self.sampling.append(sampling)
        self.streams.append(self.stream(self.replies[min(len(self.requests), len(self.replies)) - 1]))
        return self.streams[-1]

    def stream(self, items):
        self.open += 1
        try:
            for item in items:
                if isinstance(item, Exception):
                    raise item
                self.sent += 1
                yield item
        finally:
            self.open -= 1


def run_sync(generate, messages=QUESTION, **options):
    return list(recover(generate, messages, **options))


def run_async(generate, messages=QUESTION, summarize=None, **options):
    def asynchronous(function):
        async def relay(stream):
            try:
                for item in stream:
                    yield item
            finally:
                stream.close()

        async def start(*args, **keywords):
            reply = function(*args, **keywords)
            return relay(reply) if hasattr(reply, "close") else reply

        return function and start

    async def collect():
        events = arecover(asynchronous(generate), messages, summarize=asynchronous(summarize), **options)
        return [event async for event in events]

    return asyncio.run(collect())
