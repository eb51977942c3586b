<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>uw_restore</name>
  <version>0.4.0</version>
  <description>Real-time underwater image restoration for ROS 2, files and bags</description>
  <maintainer email="maintainers@uw-restore.invalid">The uw_restore maintainers</maintainer>
  <license>Apache-2.0</license>

  <!-- ONNX Runtime and the file tools' libraries come from pip: see docs/install.md. -->
  <build_depend>python3-dev</build_depend>

  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>python3-yaml</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>

  <!-- Only a video topic of their type needs foxglove_msgs or ffmpeg_image_transport_msgs, and the node says so. -->

  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
