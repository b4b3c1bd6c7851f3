from pathlib import Path

from setuptools import find_packages, setup

TEST_TOOLS = ["hypothesis", "pytest>=7"]


def files(folder: str, pattern: str = "*.*") -> tuple[str, list[str]]:
    return f"share/ff_ros/{folder}", sorted(map(str, Path(folder).glob(pattern)))


setup(
    name="ff_ros",
    version="0.3.0",
    description="Whole object shapes from a depth camera, and broken objects reassembled, for ROS 2",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["ff_ros", "ff_ros.*"]),
    package_data={
        "ff_ros": ["weights/*.safetensors", "nodes/*.xml"],
        "": ["*.css", "*.html", "*.js"],  # of the pages
    },
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/ff_ros"]),
        ("share/ff_ros", ["package.xml"]),
        files("launch", "*.launch.py"),
        files("config"),
        files("config/cameras"),
    ],
    # ROS itself is left out: someone who has it from apt must never get it from PyPI.
    install_requires=[
        "charset-normalizer>=3",
        "mcap>=1.2",
        "meshio>=5.3.5",
        "numba>=0.59",
        "numpy>=1.26",
        "pillow>=10.1",
        "pydantic>=2.5",
        "pypcd4>=1.2",
        "pyyaml>=5.4",
        "rosbags>=0.10.11",
        "safetensors>=0.4",
        "scikit-image>=0.22",
        "scipy>=1.11",
        "threadpoolctl>=3.1",
        "torch>=2.5.0a0",  # JetPack's builds are numbered as pre-releases
        "tqdm>=4.60",
        "trimesh>=5",
        "yourdfpy>=0.0.58",
        "zstandard>=0.20",
    ],
    extras_require={
        "text": ["transformers>=5"],
        "pick": ["mujoco>=3.3", "vhacdx"],
        "bench": ["open3d"],
        "test": TEST_TOOLS,  # colcon looks here to choose pytest
        "dev": [*TEST_TOOLS, "mypy", "playwright", "ruff", "types-PyYAML"],
    },
    entry_points={
        "console_scripts": [
            "ff_ros = ff_ros.cli.main:main",
            "completion_node = ff_ros.nodes.completion.__main__:main",
            "assembly_node = ff_ros.nodes.assembly.__main__:main",
        ]
    },
)
