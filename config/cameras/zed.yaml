# zed_wrapper 5.1 or later. Before 5.1, pass color:=/zed/zed_node/rgb/image_rect_color.
topics:
  depth: /zed/zed_node/depth/depth_registered
  camera_info: /zed/zed_node/depth/camera_info
  color: /zed/zed_node/rgb/color/rect/image
  color_info: /zed/zed_node/rgb/color/rect/camera_info
parameters:
  lens: rectified
frame: zed_camera_link
