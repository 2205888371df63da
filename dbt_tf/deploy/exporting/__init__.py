"""A trained model as one file for another runtime: from raw inputs to named outputs."""

# By format, the ending of its files, and what its extra of the same name installs.
SUFFIXES = {"savedmodel": "", "tflite": ".tflite", "onnx": ".onnx"}
PACKAGES = {"savedmodel": (), "tflite": ("ai_edge_litert",), "onnx": ("tf2onnx", "onnxruntime")}
