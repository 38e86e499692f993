#include "worker/kernels/cpu/instructions.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "worker/kernels/cpu/panel.h"

namespace canvass {
namespace {

[[noreturn]] void ExitWithPanelColumns() {
  const cpu::Instructions has = cpu::Instructions::Detect();
  std::_Exit(has.bf16 || has.vnni || has.amx ? 0 : static_cast<int>(cpu::PanelColumns()));
}

// A panel is two vectors wide, of eight floats in AVX2 and of four below it.
TEST(InstructionsTest, TheCapOnOneDnnNarrowsTheVectorsToo) {
  // oneDNN reads the variable once, and this style starts the program anew.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  for (const auto& [cap, columns] : {std::pair("AVX2", 16), {"SSE41", 8}}) {
    setenv("ONEDNN_MAX_CPU_ISA", cap, /*replace=*/1);
    EXPECT_EXIT(ExitWithPanelColumns(), testing::ExitedWithCode(columns), "") << cap;
  }
  unsetenv("ONEDNN_MAX_CPU_ISA");
}

}  // namespace
}  // namespace canvass
