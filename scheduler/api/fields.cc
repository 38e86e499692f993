#include "scheduler/api/fields.h"

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "scheduler/api/faults.h"
#include "scheduler/api/json_fields.h"

namespace canvass {
namespace {

using google::protobuf::FieldDescriptor;

absl::StatusOr<int> EnumNumber(const FieldDescriptor& field, const std::string& word) {
  std::vector<std::string> words;
  for (int i = 0; i < field.enum_type()->value_count(); ++i) {
    const std::string own = EnumWord(*field.enum_type()->value(i));
    if (!own.empty() && words.emplace_back(own) == word)
      return field.enum_type()->value(i)->number();
  }
  return Invalid(field.name(), " must be ", absl::StrJoin(words.begin(), words.end() - 1, ", "),
                 " or ", words.back(), ", not ", Quoted(word));
}

absl::StatusOr<uint64_t> ReadUInt64(const Json& value, std::string_view name) {
  if (!value.is_number()) return Mistyped(name, "an integer", value);
  if (value.is_number_unsigned() || (value.is_number_integer() && value >= 0))
    return value.get<uint64_t>();
  return Invalid(name, " must be an integer from 0 up, of up to 64 bits, not ", value.dump());
}

absl::StatusOr<int32_t> ReadInt32(const Json& value, std::string_view name) {
  if (!value.is_number()) return Mistyped(name, "an integer", value);
  const auto number = value.get<double>();
  if (std::abs(number) <= INT32_MAX && number == std::floor(number))
    return static_cast<int32_t>(number);
  return Invalid(name, " must be an integer of up to 31 bits, not ", value.dump());
}

}  // namespace

std::string EnumWord(const google::protobuf::EnumValueDescriptor& value) {
  const std::string_view type = value.type()->name();
  if (value.number() != 0) return absl::AsciiStrToLower(value.name().substr(type.size() + 1));
  return type == "Strategy" || type == "Drafter" ? "auto" : type == "Priority" ? "live" : "";
}

std::string StrategyName(v1::Strategy strategy) {
  const auto* value = v1::Strategy_descriptor()->FindValueByNumber(strategy);
  return value == nullptr ? absl::StrCat(strategy) : EnumWord(*value);
}

std::string ConsistencyName(v1::Consistency consistency) {
  if (consistency == v1::CONSISTENCY_EXACT) return "exact";
  return consistency == v1::CONSISTENCY_JOINT ? "joint" : "isolated";
}

absl::Status SetField(google::protobuf::Message& message, const FieldDescriptor& field,
                      const Json& value, std::string_view name) {
  using google::protobuf::Reflection;
  const Reflection& fields = *message.GetReflection();
  if (field.type() == FieldDescriptor::TYPE_BOOL) {
    if (!value.is_boolean()) return Mistyped(name, "true or false", value);
    fields.SetBool(&message, &field, value.get<bool>());
  } else if (field.type() == FieldDescriptor::TYPE_DOUBLE) {
    if (!value.is_number()) return Mistyped(name, "a number", value);
    fields.SetDouble(&message, &field, value.get<double>());
  } else if (field.type() == FieldDescriptor::TYPE_UINT64) {
    CANVASS_ASSIGN_OR_RETURN(const uint64_t number, ReadUInt64(value, name));
    fields.SetUInt64(&message, &field, number);
  } else if (field.type() == FieldDescriptor::TYPE_INT32) {
    CANVASS_ASSIGN_OR_RETURN(const int32_t number, ReadInt32(value, name));
    std::invoke(field.is_repeated() ? &Reflection::AddInt32 : &Reflection::SetInt32, fields,
                &message, &field, number);
  } else if (!value.is_string()) {
    return Mistyped(name, "a string", value);
  } else if (field.type() == FieldDescriptor::TYPE_ENUM) {
    CANVASS_ASSIGN_OR_RETURN(const int number, EnumNumber(field, value.get<std::string>()));
    fields.SetEnumValue(&message, &field, number);
  } else {
    field.is_repeated() ? fields.AddString(&message, &field, value.get<std::string>())
                        : fields.SetString(&message, &field, value.get<std::string>());
  }
  return absl::OkStatus();
}

absl::Status SetOption(v1::Options& options, const std::string& key, const Json& value) {
  const FieldDescriptor* field = v1::Options::descriptor()->FindFieldByName(key);
  // JSON has no form for hidden states.
  if (field == nullptr || key == "hidden_depth_percent" || key == "mean_depth_percents")
    return Invalid("x_options has the unknown field ", Quoted(key));
  return SetField(options, *field, value, "x_options." + key);
}

absl::Status CheckEnums(const google::protobuf::Message& message) {
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    if (field->enum_type() == nullptr) continue;
    if (const int number = message.GetReflection()->GetEnumValue(message, field);
        field->enum_type()->FindValueByNumber(number) == nullptr)
      return Invalid("unknown ", field->name(), " number ", number);
  }
  return absl::OkStatus();
}

}  // namespace canvass
