"""Classifies three points with the trained weights, from NumPy and from PyTorch."""

import numpy as np
import torch
from axle_model import Session

session = Session("deploy/libspiral.so", "spiral", weights="spiral.safetensors")
points = np.array([[-0.21, 0.45], [-0.29, -0.41], [0.50, -0.05]], np.float32)
print(session.call("predict", points, to=np.from_dlpack))
print(session.call("predict", torch.from_numpy(points), to=torch.from_dlpack))
