# Of octomap_msgs.
# It is in this package to spare the build of another. The bytes on the wire are the same.
std_msgs/Header header
geometry_msgs/Pose origin
Octomap octomap
