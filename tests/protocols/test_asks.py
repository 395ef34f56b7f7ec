"""Which whole replies may be put together from a stream."""

import pytest

from spinguard import protocols
from support.events import asking


@pytest.mark.parametrize(("endpoint", "logprobs"), [("chat/completions", True), ("completions", 2), ("completions", 0)])
def test_a_request_for_log_probabilities_is_sent_as_it_came(endpoint, logprobs):
    """llama-server gives those of the last token, which has no text, only in a whole reply."""
    protocol, (path, body) = protocols.named(endpoint), asking(endpoint, "Hello.", stream=False)
    assert protocol.ask(path, body).assembles
    assert not protocol.ask(path, {**body, "logprobs": logprobs}).assembles
