# docker build -t ff_ros . && docker run --rm --net=host ff_ros
ARG ROS_DISTRO=jazzy
FROM ros:${ROS_DISTRO}-ros-base

# Empty takes PyPI's CUDA build of torch, for `docker run --gpus all`.
ARG PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/cpu
ENV PIP_NO_CACHE_DIR=1
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
WORKDIR /ws

COPY package.xml src/ff_ros/
RUN apt-get update \
    && rosdep update --rosdistro "$ROS_DISTRO" \
    && rosdep install --from-paths src --ignore-src -y --skip-keys rviz2 \
    && rm -rf /var/lib/apt/lists/*

COPY . src/ff_ros
# hadolint ignore=SC1090,SC1091
RUN source "/opt/ros/$ROS_DISTRO/setup.bash" \
    && src/ff_ros/run python -m colcon build --packages-select ff_ros \
    && source install/setup.bash \
    && ros2 run ff_ros ff_ros demo --out /tmp/demo \
    && rm -rf /tmp/demo log

# Fast DDS's shared memory delivers nothing between two users, such as this root and the camera's.
ENV FASTDDS_BUILTIN_TRANSPORTS=UDPv4

ENTRYPOINT ["/bin/bash", "-c", "source /ws/install/setup.bash && exec \"$@\"", "--"]
CMD ["ros2", "launch", "ff_ros", "completion.launch.py", "camera:=realsense"]
