// Turns the descriptions of a choice's options into worked examples, with no labelled cases.
//
// A causal model cannot see a description from the name that comes before it, and so goes by the
// names. In an example the name comes last, as it does in the reply.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/prompt/question.h"

namespace canvass {

struct Example {
  std::string_view topic;  // A part of the option's description, or else its name.
  size_t place;            // Of the option in the listing.
};

// Each round has every example once, in an order of its own that spreads an option's examples out.
struct ExampleRounds {
  std::vector<Example> first;
  std::vector<Example> second;  // Empty if there are many examples.
};

// A description that is a list gives an example for each item, unless it has one of `qualifiers`,
// since the items of "anything but refunds, returns or exchanges" do not stand alone. The result
// refers to `listed`.
ExampleRounds FindExamples(std::span<const Question::Outcome* const> listed,
                           std::span<const std::string> qualifiers);

}  // namespace canvass
