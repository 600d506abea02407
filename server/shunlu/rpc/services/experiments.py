import logging
from typing import Any

from google.protobuf.json_format import MessageToDict, SerializeToJsonError

from shunlu.app import App
from shunlu.errors import InvalidInput
from shunlu.experiments.design import Experiment, experiment_of
from shunlu.rpc.runtime.auth import Role
from shunlu.rpc.runtime.dispatch import Call, Method
from shunlu.rpc.runtime.executors import Executors
from shunlu.rpc.services.experiment_messages import UNITS, experiment_message
from shunlu.v1 import experiments_pb2 as pb

log = logging.getLogger(__name__)


class ExperimentService:
    def __init__(self, app: App) -> None:
        self._app = app

    def methods(self, executors: Executors) -> dict[str, Method]:
        return {
            "StartExperiment": Method(self.start, executors.admin, Role.ADMIN),
            "RampExperiment": Method(self.ramp, executors.admin, Role.ADMIN),
            "StopExperiment": Method(self.stop, executors.admin, Role.ADMIN),
            "ListExperiments": Method(self.list, executors.admin, Role.ADMIN),
        }

    def start(self, request: pb.StartExperimentRequest, call: Call) -> pb.StartExperimentResponse:
        started = self._app.experiments.start(
            _parsed(request.experiment), self._app.check_experiments, call.now_s
        )
        return pb.StartExperimentResponse(experiment=self._in_effect(started))

    def ramp(self, request: pb.RampExperimentRequest, call: Call) -> pb.RampExperimentResponse:
        ramped = self._app.experiments.ramp(request.name, request.share, call.now_s)
        return pb.RampExperimentResponse(experiment=self._in_effect(ramped))

    def stop(self, request: pb.StopExperimentRequest, call: Call) -> pb.StopExperimentResponse:
        stopped = self._app.experiments.stop(request.name, call.now_s)
        return pb.StopExperimentResponse(experiment=self._in_effect(stopped))

    def list(self, request: pb.ListExperimentsRequest, call: Call) -> pb.ListExperimentsResponse:
        return pb.ListExperimentsResponse(
            experiments=map(experiment_message, self._app.experiments.all())
        )

    def _in_effect(self, experiment: Experiment) -> pb.Experiment:
        self._app.refresh_models()
        share = 0 if experiment.stopped_s else experiment.share
        log.info("experiment changed", extra={"experiment": experiment.name, "share": share})
        return experiment_message(experiment)


def _parsed(message: pb.Experiment) -> Experiment:
    try:
        fields: dict[str, Any] = MessageToDict(
            message, preserving_proto_field_name=True, use_integers_for_enums=True
        )
    except (ValueError, SerializeToJsonError) as error:
        raise InvalidInput("BAD_EXPERIMENT", f"{error}", "experiment") from error
    if "unit" in fields:
        fields["unit"] = UNITS.get(fields["unit"], fields["unit"])
    return experiment_of({k: v for k, v in fields.items() if not k.endswith("_time")}, "experiment")
