"""The core's log, on the console and /rosout."""

import logging
from typing import Any


def send_log_to(ros_logger: Any) -> None:
    logger = logging.getLogger("uw_restore")
    logger.handlers, logger.propagate = [_Handler(ros_logger)], False
    logger.setLevel(logging.INFO)


class _Handler(logging.Handler):
    def __init__(self, ros_logger: Any) -> None:
        super().__init__()
        self._ros_logger = ros_logger

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy allows one severity for each line of source.
        if record.levelno >= logging.ERROR:
            self._ros_logger.error(record.getMessage())
        elif record.levelno >= logging.WARNING:
            self._ros_logger.warning(record.getMessage())
        else:
            self._ros_logger.info(record.getMessage())
