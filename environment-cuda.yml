# What builds the programs against CUDA libtorch. `./dev build --cuda` creates it on first use.
name: canvass-cuda
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain
  - gxx=15.3
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - mold=2.40
  - pkg-config=0.29
  - pip # Downloads the sources of the Jinja engine.
  - cuda-version=13.0 # Pins the rest of the toolkit.
  - cuda-nvcc
  - cuda-cudart-dev
  - libcublas-dev
  - libcusolver-dev
  - libcusparse-dev
  # Libraries
  - libtorch=2.10=cuda130* # The solver takes MKL's build on x86-64, and the generic one on aarch64.
  - nccl=2.29
  - mpich=5.0
  - libgrpc=1.78
  - libprotobuf=6.33
  - libabseil=20260107
  - pcre2=10.47
  - libutf8proc=2.11
  - nlohmann_json=3.12
  - libiconv=1.18
  - libcurl=8.23
  - openssl=3.6
  - zlib=1.3
  - zstd=1.5
  - cli11=2.7
  - libboost-headers=1.91
  - liblbfgs=1.10
  - prometheus-cpp=1.3
  - libopentelemetry-cpp=1.27
  - gtest=1.18
