import logging
from collections.abc import Iterator
from contextlib import contextmanager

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
        return {
            "ListModels": Method(self.list_models, executors.admin, Role.ADMIN),
            "PromoteModel": Method(self.promote_model, executors.admin, Role.ADMIN),
            "ShadowModel": Method(self.shadow_model, executors.admin, Role.ADMIN),
            "RollBackModel": Method(self.roll_back_model, executors.admin, Role.ADMIN),
        }

    def list_models(self, request: pb.ListModelsRequest, call: Call) -> pb.ListModelsResponse:
        self._app.refresh_models()
        rows = self._registry().versions(self._app.models().failures)
        return pb.ListModelsResponse(versions=(pb.ModelVersion(**row._asdict()) for row in rows))

    def promote_model(self, request: pb.PromoteModelRequest, call: Call) -> pb.PromoteModelResponse:
        with self._changing() as registry:
            number, notes = registry.promote(request.name, request.version or None)
        return pb.PromoteModelResponse(version=number, notes=notes)

    def shadow_model(self, request: pb.ShadowModelRequest, call: Call) -> pb.ShadowModelResponse:
        name, version = request.name, request.version or None
        with self._changing() as registry:
            number = registry.end_shadow(name) if request.stop else registry.shadow(name, version)
        return pb.ShadowModelResponse(version=number)

    def roll_back_model(
        self, request: pb.RollBackModelRequest, call: Call
    ) -> pb.RollBackModelResponse:
        with self._changing() as registry:
            return pb.RollBackModelResponse(version=registry.roll_back(request.name))

    @contextmanager
    def _changing(self) -> Iterator[ModelRegistry]:
        """Yields the registry, and then loads what has changed in it."""
        try:
            yield self._registry()
        except InvalidInput as error:
            log.error("model not loaded", extra={"why": str(error)})
            raise Unsupported(error.reason, f"{error} Nothing has changed.") from error
        self._app.refresh_models()

    def _registry(self) -> ModelRegistry:
        if self._app.settings.models is None:
            raise Unsupported("NO_MODELS", "this server was started without --models.")
        return model_registry(self._app.settings.models)
