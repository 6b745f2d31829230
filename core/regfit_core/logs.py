"""One JSON object a line on standard error, from regfit and from the libraries it uses."""

import json
import logging
import sys
from functools import partial

import structlog
from structlog.typing import Processor


def configure_logging(level: str) -> None:
    """Call once per process. Values bound with `structlog.contextvars` are added to every line.

    Libraries log from "warning" up at any `level`: below that they print the contents of their
    connections and messages.
    """
    threshold = logging.getLevelNamesMapping()[level.upper()]
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        # A plain traceback, without the local variables that could hold a key or a password.
        structlog.processors.format_exc_info,
    ]
    render = structlog.processors.JSONRenderer(partial(json.dumps, ensure_ascii=False))
    structlog.configure(
        processors=[*shared, render],
        wrapper_class=structlog.make_filtering_bound_logger(threshold),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )

    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[structlog.stdlib.add_logger_name, *shared], processor=render
        )
    )
    logging.basicConfig(handlers=[handler], level=max(threshold, logging.WARNING), force=True)
    logging.captureWarnings(True)
