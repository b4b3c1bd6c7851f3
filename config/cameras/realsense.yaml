# realsense2_camera with its defaults. Colour is registered through /tf_static.
topics:
  depth: /camera/camera/depth/image_rect_raw
  camera_info: /camera/camera/depth/camera_info
  color: /camera/camera/color/image_raw
  color_info: /camera/camera/color/camera_info
parameters:
  lens: rectified
frame: camera_link
