# azure_kinect_ros_driver. Its raw depth is distorted.
topics:
  depth: /depth/image_raw
  camera_info: /depth/camera_info
  color: /rgb/image_raw
  color_info: /rgb/camera_info
parameters:
  lens: raw
  depth_axes: optical  # though its frame is named like a body frame
frame: camera_base
