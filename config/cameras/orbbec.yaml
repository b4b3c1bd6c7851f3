# orbbec_camera with its defaults. Colour is registered through /tf_static.
topics:
  depth: /camera/depth/image_raw
  camera_info: /camera/depth/camera_info
  color: /camera/color/image_raw
  color_info: /camera/color/camera_info
parameters:
  lens: raw
frame: camera_link
