"""Room for clouds in Fast DDS, the default middleware.

It sends from half a megabyte of shared memory. A larger message overwrites itself there, so a reliable subscriber waits
for it to be sent again, and a best-effort one never gets it.
"""

import os
import shutil
from pathlib import Path

PROFILE = Path(__file__).with_name("large_messages.xml")
SHARED_MEMORY = Path("/dev/shm")
LEAST_FREE_BYTES = 2**28  # Docker gives a quarter of this unasked, and a process that overfills it is killed
VARIABLE, OLD_VARIABLE = "FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE"
USERS_VARIABLES = (VARIABLE, OLD_VARIABLE, "FASTDDS_BUILTIN_TRANSPORTS")
USERS_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")  # in the working directory


def make_room_for_large_messages() -> None:
    """Call it before `rclpy.init`. A user's own choice of transports stands."""
    is_chosen = any(map(os.environ.get, USERS_VARIABLES)) or any(Path(name).exists() for name in USERS_FILES)
    if not is_chosen and SHARED_MEMORY.is_dir() and shutil.disk_usage(SHARED_MEMORY).free > LEAST_FREE_BYTES:
        os.environ[VARIABLE] = str(PROFILE)
        if os.environ.get("ROS_DISTRO", "") < "kilted":  # releases are named alphabetically; later ones warn of it
            os.environ[OLD_VARIABLE] = str(PROFILE)
