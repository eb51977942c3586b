"""The `enhance_node` executable: start, spin, and end cleanly."""

import os
import signal
import sys

from uw_restore_core.live.allocator import keep_freed_frames
from uw_restore_ros.unattended.dead_segments import free_dead_segments
from uw_restore_ros.unattended.heartbeat import Heartbeat, launch_folder

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_WORKER_STOP_SECONDS = 2.0
_BEAT_SECONDS = 0.1


def main() -> None:
    # Our own handlers, set before the slow imports. rclpy's would shut ROS down under the worker's feet.
    stop_requests: list[int] = []
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda received, _: stop_requests.append(received))
    keep_freed_frames()
    free_dead_segments()
    status = _run(stop_requests)
    # Ctrl-C under launch arrives twice, and Python drops its handlers as it exits.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    sys.exit(status)


def _run(stop_requests: list[int]) -> int:
    heartbeat = Heartbeat(folder) if (folder := launch_folder()) else None

    import rclpy
    from rclpy.clock import Clock, ClockType
    from rclpy.exceptions import ParameterException
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    from uw_restore_core import RestoreError
    from uw_restore_ros.node import EnhanceNode

    log = rclpy.logging.get_logger("enhance")
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        log.fatal(f"ROS cannot start; check the arguments and the parameter file. {error}")
        return 1
    try:
        node = EnhanceNode()
    except (RestoreError, ParameterException) as error:  # rclpy declares use_sim_time itself.
        log.fatal(str(error))
        rclpy.try_shutdown()
        return 1

    executor = SingleThreadedExecutor()
    executor.add_node(node)
    loop = node.worker.loop
    if heartbeat:
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        node.create_timer(_BEAT_SECONDS, lambda: heartbeat.beat(loop.loading, loop.stuck), clock=steady)
    while not stop_requests and loop.supervisor.start_failure is None and not (heartbeat and heartbeat.orphaned):
        executor.spin_once()  # The node's timers end each wait within a tenth of a second.
    failure = loop.supervisor.start_failure
    if failure is not None:
        node.get_logger().fatal(str(failure) if isinstance(failure, RestoreError) else f"Cannot start: {failure!r}")
    status = 0 if failure is None else 1

    worker_ended = loop.stop(_WORKER_STOP_SECONDS)
    executor.shutdown()
    node.destroy_node()
    rclpy.try_shutdown()
    if not worker_ended:
        # Python's usual exit would unload TensorRT under the thread that is still building an engine.
        os._exit(status)
    return status


if __name__ == "__main__":
    main()
