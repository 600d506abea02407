from google.protobuf.timestamp_pb2 import Timestamp

from shunlu.errors import InvalidInput
from shunlu.experiments.design import Experiment
from shunlu.v1 import experiments_pb2 as pb

UNITS = {pb.Experiment.UNIT_USER: "user", pb.Experiment.UNIT_SWITCHBACK: "switchback"}


def experiment_message(experiment: Experiment) -> pb.Experiment:
    message = pb.Experiment(
        name=experiment.name,
        layer=experiment.layer,
        scene=experiment.scene,
        unit=next(number for number, unit in UNITS.items() if unit == experiment.unit),
        slot_s=experiment.slot_s,
        area_resolution=experiment.area_resolution,
        share=experiment.share,
        start_time=Timestamp(seconds=int(experiment.started_s)),
        stop_time=Timestamp(seconds=int(experiment.stopped_s)) if experiment.stopped_s else None,
    )
    for arm in experiment.arms:
        try:
            message.arms.add(name=arm.name, weight=arm.weight).settings.update(arm.settings)
        except ValueError as error:
            raise InvalidInput(
                "BAD_EXPERIMENT", "a setting must be text, a number or a table.", arm.name
            ) from error
    return message
