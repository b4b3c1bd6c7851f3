# An rgbd_camera sensor with <topic>rgbd_camera</topic>, through ros_gz_bridge.
topics:
  depth: /rgbd_camera/depth_image
  camera_info: /rgbd_camera/camera_info
  color: /rgbd_camera/image
  color_info: /rgbd_camera/camera_info
parameters:
  lens: rectified
  use_sim_time: true
frame: world
