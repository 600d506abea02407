"""Makes the command line's calls to a running server."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import Message

from shunlu.errors import InvalidInput, Unavailable
from shunlu.experiments.design import Experiment
from shunlu.matching.checks import iso
from shunlu.models.registry import Listed, Promotion
from shunlu.rpc.services.experiment_messages import UNITS, experiment_message
from shunlu.settings import is_loopback
from shunlu.v1 import admin_pb2, experiments_pb2, models_pb2
from shunlu.v1.admin_pb2_grpc import AdminServiceStub
from shunlu.v1.experiments_pb2_grpc import ExperimentServiceStub
from shunlu.v1.models_pb2_grpc import ModelServiceStub

STATUS_MAPS = ("rankers", "fallbacks", "untrained", "calls", "rejections")
_STATUS_TIMEOUT_S = 10
_CHANNEL_OPTIONS = [
    # By default the channels to one address share a connection, and so a worker.
    ("grpc.use_local_subchannel_pool", 1),
    # A status lists every conflict, however many there are.
    ("grpc.max_receive_message_length", -1),
]


@dataclass(frozen=True)
class AdminClient:
    address: str
    token_file: Path | None = None
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None

    def status(self) -> dict[str, Any]:
        request = admin_pb2.GetStatusRequest()
        reply = self.call(AdminServiceStub, "GetStatus", request, _STATUS_TIMEOUT_S)
        return {
            "version": reply.version,
            "start_time": iso(reply.start_time.seconds),
            "book": _as_dict(reply.book),
            "timezone": reply.timezone,
            "traffic": _as_dict(reply.traffic),
            **{name: dict(sorted(getattr(reply, name).items())) for name in STATUS_MAPS},
            "conflicts": [
                {"order_id": each.order_id, "trip_ids": list(each.trip_ids), "open": each.open}
                for each in reply.conflicts
            ],
        }

    def reload_roads(self, *, force: bool = False) -> dict[str, Any]:
        request = admin_pb2.ReloadRoadsRequest(force=force)
        return _as_dict(self.call(AdminServiceStub, "ReloadRoads", request).book)

    def call(
        self,
        stub: Callable[[grpc.Channel], object],
        method: str,
        request: object,
        timeout_s: float | None = None,
    ) -> Any:
        try:
            with self.channel() as channel:
                call = getattr(stub(channel), method)
                return call(request, metadata=self.metadata(), timeout=timeout_s)
        except grpc.RpcError as error:
            raise Unavailable(error.code().name, f"{self.address}: {error.details()}") from error

    def metadata(self) -> tuple[tuple[str, str], ...]:
        token = self.token_file.read_text().strip() if self.token_file else ""
        return (("authorization", f"Bearer {token}"),) if token else ()

    def channel(self) -> grpc.Channel:
        if (self.cert is None) != (self.key is None):
            raise InvalidInput("BAD_SETTING", "--cert and --key go together.")
        # Beyond loopback it is always TLS, so that a token never travels in the clear.
        if not self.ca and not self.cert and is_loopback(self.address.rpartition(":")[0]):
            return grpc.insecure_channel(self.address, _CHANNEL_OPTIONS)
        ca, key, cert = (
            path.read_bytes() if path else None for path in (self.ca, self.key, self.cert)
        )
        credentials = grpc.ssl_channel_credentials(ca, key, cert)
        return grpc.secure_channel(self.address, credentials, _CHANNEL_OPTIONS)


@dataclass(frozen=True)
class RemoteRegistry:
    """Has the methods of ModelRegistry, and calls them on a server."""

    client: AdminClient

    def versions(self) -> list[Listed]:
        reply = self.client.call(ModelServiceStub, "ListModels", models_pb2.ListModelsRequest())
        return [Listed(**_as_dict(version)) for version in reply.versions]

    def promote(self, name: str, number: int | None) -> Promotion:
        request = models_pb2.PromoteModelRequest(name=name, version=number or 0)
        reply = self.client.call(ModelServiceStub, "PromoteModel", request)
        return Promotion(reply.version, list(reply.notes))

    def shadow(self, name: str, number: int | None) -> int:
        return self._change(
            "ShadowModel", models_pb2.ShadowModelRequest(name=name, version=number or 0)
        )

    def end_shadow(self, name: str) -> int:
        return self._change("ShadowModel", models_pb2.ShadowModelRequest(name=name, stop=True))

    def roll_back(self, name: str) -> int:
        return self._change("RollBackModel", models_pb2.RollBackModelRequest(name=name))

    def _change(self, method: str, request: object) -> int:
        return int(self.client.call(ModelServiceStub, method, request).version)


@dataclass(frozen=True)
class RemoteExperiments:
    """Manages a server's experiments. Each one is returned as a row of a table."""

    client: AdminClient

    def start(self, experiment: Experiment) -> list[str]:
        request = experiments_pb2.StartExperimentRequest(experiment=experiment_message(experiment))
        return self._change("StartExperiment", request)

    def ramp(self, name: str, share: float) -> list[str]:
        request = experiments_pb2.RampExperimentRequest(name=name, share=share)
        return self._change("RampExperiment", request)

    def stop(self, name: str) -> list[str]:
        return self._change("StopExperiment", experiments_pb2.StopExperimentRequest(name=name))

    def all(self) -> list[list[str]]:
        request = experiments_pb2.ListExperimentsRequest()
        reply = self.client.call(ExperimentServiceStub, "ListExperiments", request)
        return [_as_row(experiment) for experiment in reply.experiments]

    def _change(self, method: str, request: object) -> list[str]:
        return _as_row(self.client.call(ExperimentServiceStub, method, request).experiment)


def _as_row(experiment: experiments_pb2.Experiment) -> list[str]:
    state = f"running on {100 * experiment.share:g}% since {iso(experiment.start_time.seconds)}"
    if experiment.HasField("stop_time"):
        state = f"stopped at {iso(experiment.stop_time.seconds)}"
    design = f"{experiment.scene}, by {UNITS[experiment.unit]}, layer {experiment.layer}"
    return [experiment.name, state, design, " | ".join(arm.name for arm in experiment.arms)]


def _as_dict(message: Message) -> dict[str, Any]:
    """Keeps counts as numbers, where protobuf's own JSON would make them strings."""
    return {name: getattr(message, name) for name in message.DESCRIPTOR.fields_by_name}
