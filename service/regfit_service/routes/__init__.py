"""The API's routes, with one blueprint for each resource."""

from regfit_service.routes import (
    aliases,
    datasets,
    health,
    jobs,
    models,
    open_inference,
    plots,
    predictions,
)

_MODULES = (jobs, predictions, models, aliases, plots, datasets, open_inference, health)
BLUEPRINTS = [module.blueprint for module in _MODULES]
