"""What the OpenCL and CuPy backends share: kernels, their schedule, and the program."""
