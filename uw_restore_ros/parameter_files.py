"""ROS skips, without a word, each section of a parameter file that does not give the node's full name."""

import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import rclpy
import yaml
from rclpy.node import Node
from rclpy.parameter import Parameter

from uw_restore_ros.settings import PARAMETERS

logger = logging.getLogger("uw_restore")

_EVERY_NODE = "/**"


class _Section(NamedTuple):
    heading: str
    names: set[str]


def heed_parameter_files(node: Node, arguments: Sequence[str]) -> list[str]:
    """Apply a section headed by the node's bare name in any namespace, and say what else of a file does not apply.

    Returns the headings of the sections that hold our parameters, but are for other nodes.
    """
    full_name, bare_name = node.get_fully_qualified_name(), f"/{node.get_name()}"
    files = [(path, _read_sections(path)) for path in _values_of(arguments, "--params-file")]
    given_singly = {re.split("[:=]", rule.partition(":=")[0])[-1] for rule in _values_of(arguments, "-p", "--param")}
    foreign = []
    for index, (path, sections) in enumerate(files):
        if sections is None:
            continue
        applied = [each for each in sections if _matches(each.heading, full_name)]
        bare = [each for each in sections if each.heading == bare_name]
        if bare and all(each.heading == _EVERY_NODE for each in applied):
            later = [each for _, others in files[index + 1 :] for each in others or ()]
            beaten = given_singly.union(*(each.names for each in later if _matches(each.heading, full_name)))
            _adopt(node, path, set().union(*(each.names for each in bare)) - beaten)
            applied += bare
        others = [each.heading for each in sections if each not in applied and each.names & PARAMETERS.keys()]
        foreign += others
        if not applied or (others and not any(each.names & PARAMETERS.keys() for each in applied)):
            logger.warning(
                "Parameter file %s sets nothing of this node, %s: its sections are for %s. Head one with /**: instead.",
                path,
                full_name,
                ", ".join(others or [each.heading for each in sections]) or "no node",
            )
        elif others:
            logger.info("In parameter file %s, %s is not this node, which is %s.", path, ", ".join(others), full_name)
    return foreign


def _values_of(arguments: Sequence[str], *flags: str) -> list[str]:
    return [value for flag, value in itertools.pairwise(arguments) if flag in flags]


def _read_sections(path: str) -> list[_Section] | None:
    try:
        documents = list(yaml.load_all(Path(path).read_bytes(), yaml.BaseLoader))
    except (OSError, yaml.YAMLError) as error:  # ROS has read it, with a parser that forgives more.
        logger.warning("Whether parameter file %s applies cannot be checked: %s", path, " ".join(str(error).split()))
        return None
    return [section for document in documents for section in _sections(document, "")]


def _sections(tree: Any, heading: str) -> Iterator[_Section]:
    """A namespace may be a level of its own."""
    for key, value in tree.items() if isinstance(tree, dict) else ():
        if key == "ros__parameters":
            yield _Section(heading, set(_dotted(value)))
        else:
            yield from _sections(value, f"{heading}/{key.strip('/')}")


def _dotted(tree: Any) -> Iterator[str]:
    for key, value in tree.items() if isinstance(tree, dict) else ():
        yield from (f"{key}.{name}" for name in _dotted(value)) if isinstance(value, dict) else [key]


def _matches(heading: str, full_name: str) -> bool:
    pattern = re.escape(heading).replace(r"/\*\*", r"(/\w+)*").replace(r"/\*", r"/\w+")
    return bool(re.fullmatch(pattern, full_name))


def _adopt(node: Node, path: str, names: set[str]) -> None:
    """A node of that bare name reads the values, so that they have the types that ROS gives them."""
    quiet: dict[str, Any] = {"use_global_arguments": False, "start_parameter_services": False, "enable_rosout": False}
    reader = rclpy.create_node(node.get_name(), cli_args=["--ros-args", "--params-file", path], **quiet)
    adopted: dict[str, Parameter] = {name: each for name, each in reader._parameter_overrides.items() if name in names}
    reader.destroy_node()
    node._parameter_overrides.update(adopted)
    node.set_parameters([each for name, each in adopted.items() if node.has_parameter(name)])  # As use_sim_time.
    logger.info("In parameter file %s, the section %s: is taken to mean this node.", path, node.get_name())
