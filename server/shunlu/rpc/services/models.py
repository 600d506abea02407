import logging
from collections.abc import Callable
from typing import Any

from google.protobuf.message import Message

from shunlu.app import App
from shunlu.errors import InvalidInput, Unsupported
from shunlu.model_kinds import model_registry
from shunlu.models.registry import ModelRegistry
from shunlu.rpc.runtime.auth import Role
from shunlu.rpc.runtime.dispatch import Call, Method
from shunlu.rpc.runtime.executors import Executors
from shunlu.v1 import models_pb2 as pb

log = logging.getLogger(__name__)


class ModelService:
    def __init__(self, app: App) -> None:
        self._app = app

    def methods(self, executors: Executors) -> dict[str, Method]:
        answers: dict[str, Callable[[Any, Call], Message]] = {
            "ListModels": self.list_models,
            "PromoteModel": self.promote_model,
            "ShadowModel": self.shadow_model,
            "RollBackModel": self.roll_back_model,
        }
        return {
            name: Method(answer, executors.admin, Role.ADMIN) for name, answer in answers.items()
        }

    def list_models(self, request: pb.ListModelsRequest, call: Call) -> pb.ListModelsResponse:
        self._app.refresh_models()
        rows = self._registry().versions(self._app.models().failures)
        return pb.ListModelsResponse(versions=(pb.ModelVersion(**row._asdict()) for row in rows))

    def promote_model(self, request: pb.PromoteModelRequest, call: Call) -> pb.PromoteModelResponse:
        number = self._change(
            lambda registry: registry.promote(request.name, request.version or None)
        )
        return pb.PromoteModelResponse(version=number)

    def shadow_model(self, request: pb.ShadowModelRequest, call: Call) -> pb.ShadowModelResponse:
        if request.stop:
            return pb.ShadowModelResponse(
                version=self._change(lambda registry: registry.end_shadow(request.name))
            )
        number = self._change(
            lambda registry: registry.shadow(request.name, request.version or None)
        )
        return pb.ShadowModelResponse(version=number)

    def roll_back_model(
        self, request: pb.RollBackModelRequest, call: Call
    ) -> pb.RollBackModelResponse:
        return pb.RollBackModelResponse(
            version=self._change(lambda registry: registry.roll_back(request.name))
        )

    def _change(self, change: Callable[[ModelRegistry], int]) -> int:
        try:
            number = change(self._registry())
        except InvalidInput as error:
            log.error("model not loaded", extra={"why": str(error)})
            raise Unsupported(error.reason, f"{error} Nothing has changed.") from error
        self._app.refresh_models()
        return number

    def _registry(self) -> ModelRegistry:
        if self._app.settings.models is None:
            raise Unsupported("NO_MODELS", "this server was started without --models.")
        return model_registry(self._app.settings.models)
