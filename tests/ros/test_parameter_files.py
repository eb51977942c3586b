"""A parameter file applies, or the node says that it does not."""

import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed; `make test` brings rclpy")

import rclpy

from uw_restore_ros.parameter_files import heed_parameter_files


def section(heading, **values):
    return f"{heading}: {{ros__parameters: {values}}}\n"


@pytest.mark.parametrize(
    ("files", "more", "strength", "said"),
    [
        ([section("enhance", strength=0.25)], [], 0.25, "taken to mean this node"),
        ([section("/**", strength=0.5) + section("/enhance", strength=0.25)], [], 0.25, "taken to mean"),
        ([section("enhance", strength=0.25) + section("/rov/left/enhance", clarity=0.5)], [], None, "not this node"),
        ([section("enhance", strength=0.25), section("/**", strength=0.5)], [], 0.5, ""),
        ([section("enhance", strength=0.25)], ["-p", "strength:=0.75"], 0.75, ""),
        ([section("/*/*/enhance", strength=0.25) + section("driver", gain=2)], [], 0.25, None),
        (["rov: {left: {enhance: {ros__parameters: {strength: 0.25}}}}"], [], 0.25, None),
        ([section("/*/enhance", strength=0.25)], [], None, "sets nothing of this node"),
        ([section("/**", use_sim_time=True) + section("enhance_node", strength=0.25)], [], None, "sets nothing"),
    ],
)
def test_a_section_applies_or_is_named(ros, tmp_path, caplog, files, more, strength, said):
    arguments = ["--ros-args"]
    for number, text in enumerate(files):
        (tmp_path / f"{number}.yaml").write_text(text)
        arguments += ["--params-file", str(tmp_path / f"{number}.yaml")]
    node = rclpy.create_node("enhance", namespace="/rov/left", cli_args=arguments + more)
    with caplog.at_level("INFO", "uw_restore"):
        heed_parameter_files(node, arguments + more)
    assert node.declare_parameter("strength", -1.0).value == (strength or -1)
    assert not caplog.text if said is None else said in caplog.text
    node.destroy_node()


def test_the_real_node_takes_a_bare_heading_and_names_a_partners_section(bench, tmp_path):
    own = section("enhance", strength=0.25, use_sim_time=True, partners=["right/image_raw"], partner_masks=[])
    (tmp_path / "dive.yaml").write_text(own + section(f"{bench.namespace}/right/enhance", denoise=1.0))
    node = bench.start(extra=["--params-file", tmp_path / "dive.yaml", "--", "stray.yaml"])
    bench.wait(lambda: "Reading" in node.log)
    assert bench.get("strength", "use_sim_time", "partners") == [0.25, True, ["right/image_raw"]]
    assert "right/enhance has no effect" in node.log and "stray.yaml has no effect" in node.log
