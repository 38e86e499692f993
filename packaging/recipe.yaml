# The conda packages. Build them with `packaging/build.sh`, which supplies `version`, `device` and
# the version of each dependency.
recipe:
  name: canvass
  version: ${{ version }}

source:
  path: ..

outputs:
  - staging:
      name: programs
    requirements:
      build:
        - ${{ compiler("cxx") }}
        - ${{ stdlib("c") }}
        - cmake
        - ninja
        - ccache
        - pkg-config
        - pip # Downloads llguidance and the sources of the Jinja engine.
        - if: device == "cuda"
          then: [cuda-version, cuda-nvcc]
      host:
        - libtorch
        - mpich
        - if: device == "cuda"
          then: [cuda-version, cuda-cudart-dev, libcublas-dev, libcusolver-dev, libcusparse-dev, nccl]
          else: [onednn, libhwy]
        - libgrpc
        - libprotobuf
        - libabseil
        - libcurl
        - openssl
        - pcre2
        - libutf8proc
        - libiconv
        - zlib
        - zstd
        - prometheus-cpp
        - libopentelemetry-cpp
        - libboost-headers
        - liblbfgs
        - nlohmann_json
        - cli11
    build:
      script:
        env:
          CCACHE_DIR: ${{ env.get("CCACHE_DIR", default="ccache") }}
          CANVASS_CUDA: ${{ "ON" if device == "cuda" else "OFF" }}
          CANVASS_TUNED_CPU: ${{ "OFF" if device == "cuda" else "ON" }}
        content:
          - unset PIP_NO_INDEX PIP_NO_BUILD_ISOLATION PIP_NO_DEPENDENCIES
          - >-
            cmake $CMAKE_ARGS -B build -G Ninja -DPython3_EXECUTABLE="$BUILD_PREFIX/bin/python"
            -DCMAKE_PREFIX_PATH="$PREFIX"
            -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_BUILD_TYPE=Release
            -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG" -DCMAKE_UNITY_BUILD=ON
            -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCANVASS_TESTS=OFF
            -DCANVASS_CUDA=$CANVASS_CUDA -DCANVASS_TUNED_CPU=$CANVASS_TUNED_CPU
          - cmake --build build --parallel "$CPU_COUNT"
          - cmake --install build --strip

  # Everything but the worker, and so no libtorch.
  - package:
      name: canvass-scheduler
    inherit:
      from: programs
      run_exports: false
    build:
      string: ${{ device }}_0
      files:
        include: ["**"]
        exclude: ["**/*canvass-worker*", bin/canvass-grammar, bin/canvass-tune, "lib/canvass/**"]
    requirements:
      build:
        - ${{ compiler("cxx") }}
        - ${{ stdlib("c") }}
      host: [libgrpc, libprotobuf, libabseil, libcurl, openssl, pcre2, libutf8proc, libiconv, zlib,
             zstd, prometheus-cpp, libopentelemetry-cpp, liblbfgs]
    tests:
      - script:
          - canvass --version
          - canvass-scheduler --version
          - test ! -e "$PREFIX/lib/libtorch_cpu.so"

  - package:
      name: canvass
    inherit: programs
    build:
      string: ${{ device }}_0
      files: ["**/*canvass-worker*", bin/canvass-grammar, bin/canvass-tune, "lib/canvass/**"]
    requirements:
      run:
        - ${{ pin_subpackage("canvass-scheduler", exact=True) }}
        - libtorch * ${{ device }}*
    tests:
      - script:
          - canvass-worker --version

about:
  summary: Answers typed questions about a text with probabilities from a language model
  license: Apache-2.0
  license_file: LICENSE
