"""Proxies that implement the contracts by forwarding each call to a plugin process."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, Detection, Method, Metric, Params


class Connection(Protocol):
    """The channel to one plugin instance in another process."""

    def send_request(self, call_name: str, **arguments: Any) -> Any:
        """Return the result of the server's `call_name` for `arguments`."""

    def reset_process(self) -> None:
        """Make the next request run in a new process."""


class PluginProxy:
    """The base of the proxies. The loader copies the plugin's declarations onto each instance."""

    connection: Connection
    batch_calls: frozenset[str]

    def load(self) -> None:
        self.connection.send_request("load")


class MethodProxy(PluginProxy, Method):
    def embed(self, audio: Audio, message: np.ndarray) -> Audio:
        watermarked: Audio = self.connection.send_request("embed", audio=audio, message=message)
        return watermarked

    def embed_batch(self, clips: Sequence[Audio], messages: Sequence[np.ndarray]) -> list[Audio]:
        return list(self.connection.send_request("embed_batch", clips=clips, messages=messages))

    def detect(self, audio: Audio) -> Detection:
        return Detection(**self.connection.send_request("detect", audio=audio))

    def detect_batch(self, clips: Sequence[Audio]) -> list[Detection]:
        results = self.connection.send_request("detect_batch", clips=clips)
        return [Detection(**fields) for fields in results]


class AttackProxy(PluginProxy, Attack):
    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        attacked: Audio
        attacked, drawn_params, rng.bit_generator.state = self.connection.send_request(
            "apply", audio=audio, rng_state=rng.bit_generator.state
        )
        params.update(drawn_params)
        return attacked

    def apply_batch(self, clips: Sequence[Audio]) -> list[Audio]:
        return list(self.connection.send_request("apply_batch", clips=clips))


class MetricProxy(PluginProxy, Metric):
    def score(self, audio: Audio, reference: Audio) -> float:
        return float(self.connection.send_request("score", audio=audio, reference=reference))

    def score_batch(self, clips: Sequence[Audio]) -> list[float]:
        return list(self.connection.send_request("score_batch", clips=clips))


PROXY_CLASSES: dict[type, type] = {Method: MethodProxy, Attack: AttackProxy, Metric: MetricProxy}
