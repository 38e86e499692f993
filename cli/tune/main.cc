// The program behind `canvass tune`.
#include <malloc.h>

#include "cli/commands/input_flags.h"
#include "common/base/program.h"

int main(int argc, char** argv) {
  using namespace canvass;
  return RunProgram("canvass", [&] {
    // Keep freed activations in the heap: mapping them anew in each step costs a fault per page.
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, INT_MAX);
    CLI::App app("Trains a LoRA adapter on labelled cases. `canvass tune` runs this.");
    TuneOptions options;
    AddTuneFlags(app, options);
    ParseFlags(app, argc, argv);
    return Tune(options);
  });
}
