from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="probe",
    version="1.0",
    ext_modules=[CUDAExtension("probe_cuda", ["probe.cu"])],
    cmdclass={"build_ext": BuildExtension},
)
