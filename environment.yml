# Everything that builds, runs, tests and lints Canvass. `./dev` creates it on first use.
name: canvass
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
  # Libraries
  - libtorch=2.14=cpu*
  - onednn=3.13=omp*
  - libhwy=1.4
  - mpich=5.0
  - libgrpc=1.82
  - libprotobuf=7.35
  - libabseil=20260526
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
  # Tests and lint; the Python packages are in tests/requirements.txt
  - gtest=1.18
  - python=3.13
  - pytorch=2.14=cpu*
  - grpcurl=1.9
  - buf=1.66
  - clang-tools=22.1
  - clang-22=22.1 # For the built-in headers that clang-tidy needs.
  - ruff=0.16
