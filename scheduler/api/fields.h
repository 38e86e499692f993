// The fields of the public messages, by the names that JSON and flags give them.
#pragma once

#include "canvass/v1/canvass.pb.h"
#include "common/base/json.h"

namespace canvass {

// An enum's value is spelt in lower case without its prefix: "fork_kv" for STRATEGY_FORK_KV. An
// unspecified one is "auto" or "live" where it may be asked for, and otherwise empty.
std::string EnumWord(const google::protobuf::EnumValueDescriptor& value);
std::string StrategyName(v1::Strategy strategy);
std::string ConsistencyName(v1::Consistency consistency);

// Sets a field that is no message, or adds to it if it is repeated. Errors call it `name`.
absl::Status SetField(google::protobuf::Message& message,
                      const google::protobuf::FieldDescriptor& field, const Json& value,
                      std::string_view name);
absl::Status SetOption(v1::Options& options, const std::string& key, const Json& value);

// Refuses an enum field whose number this release does not know.
absl::Status CheckEnums(const google::protobuf::Message& message);

}  // namespace canvass
