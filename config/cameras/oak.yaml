# depthai_ros_driver with its defaults: stereo depth, aligned with colour.
topics:
  depth: /oak/stereo/image_raw
  camera_info: /oak/stereo/camera_info
  color: /oak/rgb/image_raw
  color_info: /oak/rgb/camera_info
parameters:
  lens: rectified
frame: oak
