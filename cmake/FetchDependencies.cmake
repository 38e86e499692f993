# Builds the engine's libraries from source, for a machine that has only PyTorch. To use sources that
# are there already, set FETCHCONTENT_SOURCE_DIR_ABSL, _NLOHMANN_JSON and _GTEST.
include(FetchContent)
set(ABSL_PROPAGATE_CXX_STD ON)
set(INSTALL_GTEST OFF)
set(BUILD_GMOCK OFF)

function(fetch name repository tag)
  FetchContent_Declare(${name} URL https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz
    SYSTEM OVERRIDE_FIND_PACKAGE)
endfunction()

fetch(absl abseil/abseil-cpp 20260107.1)
fetch(nlohmann_json nlohmann/json v3.12.0)
fetch(GTest google/googletest v1.17.0)
