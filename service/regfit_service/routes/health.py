"""Probes and Prometheus metrics."""

from flask import Response
from flask.typing import ResponseReturnValue
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from regfit_core.errors import StoreUnavailable
from regfit_service.middleware.context import get_context
from regfit_service.routes.blueprint import Blueprint
from regfit_service.schemas.resources import LiveSchema, ReadinessSchema

blueprint = Blueprint("health", __name__, description="Liveness, readiness and metrics.")


@blueprint.get("/healthz", endpoint="healthz")
@blueprint.response(200, LiveSchema)
def check_liveness() -> ResponseReturnValue:
    """Check that this process is alive"""
    return {"live": True}


@blueprint.get("/readyz", endpoint="readyz")
@blueprint.response(200, ReadinessSchema)
@blueprint.alt_response(503, schema=ReadinessSchema)
def check_readiness() -> ResponseReturnValue:
    """Check that Redis is available, and count the healthy workers"""
    try:
        statistics = get_context().store.read_statistics()
    except StoreUnavailable as error:
        return {"ready": False, "redis": False, "workers": None, "detail": error.detail}, 503
    # Without a worker, scoring and queueing still work, so the process is ready.
    worker_count, faulty_count = len(statistics.workers), len(statistics.faulty_workers)
    detail = "Ready." if worker_count else "No worker is alive, so jobs wait. Run `regfit worker`."
    if faulty_count:
        detail = (
            f"{faulty_count} of {worker_count + faulty_count} workers have a frozen fitting "
            "process or none that starts. See their logs."
        )
    return {"ready": True, "redis": True, "workers": worker_count, "detail": detail}


@blueprint.get("/metrics", endpoint="metrics")
@blueprint.response(200, {"type": "string"}, content_type="text/plain")
def get_metrics() -> Response:
    """Get Prometheus metrics, summed over this server's processes"""
    return Response(generate_latest(get_context().metrics), content_type=CONTENT_TYPE_PLAIN_0_0_4)
