PYTHON ?= python3
DEMO_VENV ?= .venv-demo
VENV ?= .venv
ROBOT_VENV ?= $(HOME)/.venvs/uw_restore
OLDEST_PYTHON ?= python3.10
OLDEST_VENV ?= .venv-oldest
ARM_VENV ?= .venv-arm
# More workers would be quicker on more cores, but each may hold 2 GB.
WORKERS ?= --numprocesses=2 --dist=loadfile
KERNELS = $(wildcard uw_restore_core/rendering/kernels/*)
ORIN = $(abspath $(ARM_VENV))/orin
# Emulated, a frame takes up to seconds. So one test stands for AIM-Net, one for cleaning beside its kernels' own, and the
# pinned picture for the long clips of borders, masks, light and steadying.
ARM_TESTS = tests/core $(foreach name,borders extremes guards mask stream,--ignore=tests/core/test_$(name).py) \
	-k "loses_its_cast or not (aimnet or hundred_megapixels or stands_out_of_the_noise or \
		(test_cleaning.py and not grey_and_deep))"

# Tests may import ONNX Runtime before the core has turned its usage reports off.
export ORT_DISABLE_TELEMETRY := 1
# The test environment is installed uncompiled, so without a cache each subprocess would compile PyTorch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint robot test-oldest test-newest test-arm

# The real node between a camera and a subscriber. INPUT= takes a clip or a folder of images.
demo: $(DEMO_VENV)/ready
	$(DEMO_VENV)/bin/python -m uw_restore_ros.demo $(if $(value INPUT),--input "$$DEMO_INPUT") --output demo/before_after.png

# Through the environment, so that spaces, quotes and dollars in a file name reach the demo as typed.
demo: export DEMO_INPUT := $(value INPUT)
unexport INPUT

test: $(VENV)/ready
	$(VENV)/bin/python -m pytest $(WORKERS) $(PYTEST_ARGS)

lint: $(VENV)/ready
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# The libraries for a robot, on top of the system's ROS, NumPy and OpenCV. CUDA=12 or 13 adds what a Jetson's
# TensorRT needs, and RTX=1 adds TensorRT-RTX for a PC.
# ONNX Runtime asks for NumPy 1.21.6 but runs on Humble's 1.21.5, so its requirements are kept from pip.
robot:
	$(PYTHON) -m venv --system-site-packages "$(ROBOT_VENV)"
	"$(ROBOT_VENV)/bin/python" -c 'import cv2, numpy; print("numpy==" + numpy.__version__)' > "$(ROBOT_VENV)/numpy.txt"
	"$(ROBOT_VENV)/bin/pip" install --quiet --constraint "$(ROBOT_VENV)/numpy.txt" --requirement requirements/robot.txt \
		$(if $(CUDA),"cuda-bindings==$(CUDA).*") $(if $(RTX),tensorrt-rtx "cuda-bindings==13.*" "nvidia-cuda-nvrtc==13.*")
	"$(ROBOT_VENV)/bin/pip" install --quiet --no-deps --requirement requirements/onnxruntime.txt

# The runtime's tests on Humble's and JetPack 6's versions, installed as on a robot.
test-oldest: $(OLDEST_VENV)/ready
	$(OLDEST_VENV)/bin/python -c 'import cv2, numpy; assert (numpy.__version__, cv2.__version__) == ("1.21.5", "4.5.4")'
	$(OLDEST_VENV)/bin/python -m pytest $(WORKERS) $(or $(PYTEST_ARGS),tests/core tests/gpu tests/offline tests/relay tests/ros)

# A wheel on the newest Python at hand (or NEWEST_PYTHON=), with the newest of every library. Nothing is kept.
test-newest:
	.ci/try-wheel $(NEWEST_PYTHON)

# The core's tests on an emulated Jetson with parked cores, installed as on a robot.
test-arm: $(ARM_VENV)/ready
	$(ARM_VENV)/bin/python -c 'import os; assert (os.uname().machine, os.cpu_count()) == ("aarch64", 8)'
	$(ARM_VENV)/bin/python -c 'from uw_restore_core.rendering import fused; assert fused.available()'
	PATH="$(ORIN)/bin:$$PATH" $(ARM_VENV)/bin/python -m pytest $(WORKERS) $(or $(PYTEST_ARGS),$(ARM_TESTS))

$(DEMO_VENV)/ready: setup.py $(KERNELS) requirements/ros-wheels.txt
	$(PYTHON) -m venv $(DEMO_VENV)
	$(DEMO_VENV)/bin/pip install --quiet --editable . --requirement requirements/ros-wheels.txt
	touch $@

# pyiqa brings a second OpenCV, which overwrites the first. One is put back: version 4, since cv-bridge needs it.
$(VENV)/ready: setup.py $(KERNELS) requirements/dev.txt requirements/ros-wheels.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --no-compile --editable ".[cluster,train,iqa,yolo,rtx,test]" --requirement requirements/dev.txt
	$(VENV)/bin/pip uninstall --quiet --yes opencv-python opencv-python-headless
	$(VENV)/bin/pip install --quiet --no-deps "opencv-python-headless<5"
	touch $@

$(OLDEST_VENV)/ready: setup.py $(KERNELS) $(wildcard requirements/*.txt)
	$(OLDEST_PYTHON) -m venv $(OLDEST_VENV)
	$(OLDEST_VENV)/bin/pip install --quiet --requirement requirements/oldest.txt
	$(MAKE) robot PYTHON=$(OLDEST_PYTHON) ROBOT_VENV=$(OLDEST_VENV) CUDA=12
	$(OLDEST_VENV)/bin/pip install --quiet --no-deps --editable .
	touch $@

# The emulated Python's own packages stand in for Ubuntu's.
$(ARM_VENV)/robot: .ci/pretend-orin $(wildcard requirements/*.txt)
	.ci/pretend-orin $(ORIN)
	$(ORIN)/bin/python -m pip install --quiet --no-compile --root-user-action=ignore --requirement requirements/humble.txt
	PIP_COMPILE=0 $(MAKE) robot PYTHON=$(ORIN)/bin/python ROBOT_VENV=$(ARM_VENV)
	touch $@

$(ARM_VENV)/ready: $(ARM_VENV)/robot setup.py $(KERNELS)
	CC=$(ORIN)/bin/cc LDSHARED="$(ORIN)/bin/cc -shared" \
		$(ARM_VENV)/bin/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
