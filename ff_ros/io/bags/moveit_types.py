"""The layout of MoveIt 2's planning scene, which rosbags does not bring."""

PLANNING_SCENE = "moveit_msgs/msg/PlanningScene"
REMOVE = 1  # a collision object's operation

# By name within moveit_msgs. Types of other packages stand here too, since only their layout matters.
FIELDS = {
    "ObjectType": "string key; string db",
    "CollisionObject": "std_msgs/Header header; geometry_msgs/Pose pose; string id; ObjectType type;"
    " shape_msgs/SolidPrimitive[] primitives; geometry_msgs/Pose[] primitive_poses; shape_msgs/Mesh[] meshes;"
    " geometry_msgs/Pose[] mesh_poses; shape_msgs/Plane[] planes; geometry_msgs/Pose[] plane_poses;"
    " string[] subframe_names; geometry_msgs/Pose[] subframe_poses; byte operation",
    "AttachedCollisionObject": "string link_name; CollisionObject object; string[] touch_links;"
    " trajectory_msgs/JointTrajectory detach_posture; float64 weight",
    "RobotState": "sensor_msgs/JointState joint_state; sensor_msgs/MultiDOFJointState multi_dof_joint_state;"
    " AttachedCollisionObject[] attached_collision_objects; bool is_diff",
    "AllowedCollisionEntry": "bool[] enabled",
    "AllowedCollisionMatrix": "string[] entry_names; AllowedCollisionEntry[] entry_values;"
    " string[] default_entry_names; bool[] default_entry_values",
    "LinkPadding": "string link_name; float64 padding",
    "LinkScale": "string link_name; float64 scale",
    "ObjectColor": "string id; std_msgs/ColorRGBA color",
    "Octomap": "std_msgs/Header header; bool binary; string id; float64 resolution; int8[] data",
    "OctomapWithPose": "std_msgs/Header header; geometry_msgs/Pose origin; Octomap octomap",
    "PlanningSceneWorld": "CollisionObject[] collision_objects; OctomapWithPose octomap",
    "PlanningScene": "string name; RobotState robot_state; string robot_model_name;"
    " geometry_msgs/TransformStamped[] fixed_frame_transforms; AllowedCollisionMatrix allowed_collision_matrix;"
    " LinkPadding[] link_padding; LinkScale[] link_scale; ObjectColor[] object_colors; PlanningSceneWorld world;"
    " bool is_diff",
}
DEFINITIONS = {f"moveit_msgs/msg/{name}": fields.replace("; ", "\n") for name, fields in FIELDS.items()}
