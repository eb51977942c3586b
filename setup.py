"""Serves pip and colcon alike. colcon calls this file directly and cannot read a [project] table."""

from glob import glob

from setuptools import Extension, find_packages, setup

PACKAGE = "uw_restore"

RUNTIME = [
    "aiohttp>=3.9",
    # Each major release has removed something, so the next is let in only once it has been tested.
    "av>=17.1,<20",
    "imagecodecs",
    "lz4",
    "mcap>=1.1",
    "numpy>=1.21",
    "onnx>=1.16",
    # On Arm, 1.19 to 1.26 abort when a power mode has parked a core.
    'onnxruntime>=1.17; platform_machine != "aarch64"',
    'onnxruntime==1.18.1; platform_machine == "aarch64" and python_version < "3.11"',
    'onnxruntime>=1.27; platform_machine == "aarch64" and python_version >= "3.11"',
    "opencv-python-headless>=4.5",
    "pillow>=11",
    "pillow-heif>=1",
    "rich>=13",
    # The ROS 1 writer reaches into its chunks, to keep memory flat.
    "rosbags>=0.11,<0.12",
    "ruamel.yaml",
    "tifffile>=2023.2",
    "typer>=0.15",
    "zstandard",
]
# PyPI's TensorRT builds are for CUDA 13. A Jetson's comes with JetPack: see `make robot`.
GPU = ["cuda-bindings==13.*", "nvidia-cuda-nvrtc==13.*"]
EXTRAS = {
    "train": [
        "accelerate",
        "diffusers",
        "matplotlib",
        "pydantic>=2",
        "pyyaml",
        "safetensors",
        "scikit-image",
        "tensorboard",
        "timm",
        "torch>=2.5",
        "torchvision",
    ],
    "cluster": ["dask>=2026.11", "distributed>=2026.11"],
    "iqa": ["pyiqa"],
    # Ultralytics' own headless build: the plain one would put a second OpenCV over ours.
    "yolo": ["ultralytics-opencv-headless>=8.4.190"],
    "tensorrt": [*GPU, "tensorrt>=10.14"],
    "rtx": [*GPU, "tensorrt-rtx"],
    "test": ["adamp", "hypothesis", "pytest", "pytest-xdist", "pyyaml", "scikit-image", "selenium"],
}

setup(
    name=PACKAGE,
    version="0.4.0",
    description="Real-time underwater image restoration for ROS 2, files and bags",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["uw_restore_core*", "uw_restore_tools*", "uw_restore_ros*"])
    + find_packages("training"),
    package_dir={"uw_restore_training": "training/uw_restore_training"},
    package_data={
        "uw_restore_core": ["models/*.onnx", "models/*.md", "gpu/*.cu", "py.typed"],
        "uw_restore_tools": ["relay/panel/page/*"],
        "uw_restore_training": ["recipes/*.yaml", "weights/*.safetensors"],
    },
    # Plain C loaded through ctypes. Without a compiler the install goes on and the core uses NumPy.
    ext_modules=[
        Extension(
            "uw_restore_core._fused",
            sorted(glob("uw_restore_core/rendering/kernels/*.c")),
            depends=sorted(glob("uw_restore_core/rendering/kernels/*.h")),
            # Without the second, the compiler vectorises no loop that compares floats.
            extra_compile_args=["-O3", "-fno-trapping-math", "-g0"],
            optional=True,
        )
    ],
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{PACKAGE}"]),
        (f"share/{PACKAGE}", ["package.xml"]),
        (f"share/{PACKAGE}/launch", sorted(glob("launch/*.launch.py"))),
        (f"share/{PACKAGE}/config", sorted(glob("config/*.*"))),
    ],
    install_requires=RUNTIME,
    extras_require=EXTRAS,
    entry_points={
        "console_scripts": [
            "uw-restore = uw_restore_tools.cli:main",
            "uw-restore-train = uw_restore_training.cli:main",
            "enhance_node = uw_restore_ros.enhance_node:main",
        ]
    },
    zip_safe=False,
)
