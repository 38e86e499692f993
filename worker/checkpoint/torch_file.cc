#include "worker/checkpoint/torch_file.h"

#include <bit>
#include <set>
#include <stdexcept>

#include "common/base/quote.h"
#include "common/base/status.h"

namespace canvass {
namespace {

constexpr size_t kMaxPickleBytes = 1 << 20;

// The bytes of one number, and the name that safetensors has for the type.
const std::map<std::string, std::pair<int64_t, std::string>>& Storages() {
  static const std::map<std::string, std::pair<int64_t, std::string>> kStorages = {
      {"torch FloatStorage", {4, "F32"}},
      {"torch HalfStorage", {2, "F16"}},
      {"torch BFloat16Storage", {2, "BF16"}}};
  return kStorages;
}

constexpr std::string_view kOrderedDict = "collections OrderedDict";
constexpr std::string_view kRebuildTensor = "torch._utils _rebuild_tensor_v2";

// Reading past the end throws std::out_of_range.
struct ByteReader {
  std::string_view rest;

  std::string_view Take(size_t count) {
    const std::string_view taken = rest.substr(0, count);
    rest = rest.substr(count);
    return taken;
  }
  template <typename Number>
  Number Next() {
    Number number{};
    Take(sizeof(Number)).copy(reinterpret_cast<char*>(&number), sizeof(Number));
    return number;
  }
  std::string Line() {
    std::string line(Take(rest.find('\n')));
    Take(1);
    return line;
  }
};

// The members of a zip archive that is not compressed, by their names inside its one folder.
std::map<std::string, std::string_view> ReadZip(std::string_view file) {
  const size_t end = file.rfind("PK\5\6");
  if (end == file.npos) throw std::invalid_argument("it is not a whole file from torch.save");
  ByteReader directory{file.substr(ByteReader{file.substr(end + 16)}.Next<uint32_t>())};
  std::map<std::string, std::string_view> members;
  while (directory.rest.starts_with("PK\1\2")) {
    const std::string_view entry = directory.Take(46);
    const auto field = [](std::string_view header, size_t at) {
      return size_t{ByteReader{header.substr(at)}.Next<uint16_t>()};
    };
    if (field(entry, 10) != 0) throw std::invalid_argument("it is compressed");
    const std::string_view name = directory.Take(field(entry, 28));
    directory.Take(field(entry, 30) + field(entry, 32));
    const std::string_view local = file.substr(ByteReader{entry.substr(42)}.Next<uint32_t>());
    members[std::string(name.substr(name.find('/') + 1))] =
        ByteReader{local.substr(30 + field(local, 26) + field(local, 28))}.Take(
            ByteReader{entry.substr(24)}.Next<uint32_t>());
  }
  return members;
}

// The values of a pickle of protocol 2. A call is only recorded, as its function and its arguments.
class Pickle {
 public:
  struct Value {
    Json scalar;
    std::string function;
    bool is_container = false;
    std::vector<size_t> items;  // For a dictionary, its keys and values in turn.
  };

  explicit Pickle(std::string_view bytes) : input_{bytes} {
    if (bytes.size() > kMaxPickleBytes) throw std::invalid_argument("its pickle is over 1 MiB");
    for (char code = input_.Next<char>(); code != '.'; code = input_.Next<char>()) Step(code);
  }

  const Value& root() const { return values_[Top()]; }
  const Value& Item(const Value& container, size_t index) const {
    return values_[container.items.at(index)];
  }

 private:
  size_t Top() const { return stack_.at(stack_.size() - 1); }
  void Push(Value value) {
    stack_.push_back(values_.size());
    values_.push_back(std::move(value));
  }
  std::vector<size_t> Pop(size_t count) {
    if (count > stack_.size()) throw std::out_of_range("the stack is empty");
    std::vector<size_t> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }
  size_t SinceMark() {
    const size_t mark = marks_.at(marks_.size() - 1);
    marks_.pop_back();
    return stack_.size() - mark;
  }
  void PushContainer(size_t count) { Push({.is_container = true, .items = Pop(count)}); }
  void Fill(size_t count) {
    for (const size_t item : Pop(count)) values_[Top()].items.push_back(item);
  }
  void PushFunction() {
    std::string name = input_.Line();
    name += " " + input_.Line();
    if (name != kOrderedDict && name != kRebuildTensor && !Storages().contains(name))
      throw std::invalid_argument("its pickle calls for " + Quoted(name) + ", which is never run");
    Push({.function = std::move(name)});
  }
  void PushCall() {
    const std::vector<size_t> call = Pop(2);
    Push({.function = values_[call[0]].function, .is_container = true});
    if (values_.back().function == kRebuildTensor) values_.back().items = {call[1]};
  }

  void Step(char code) {
    switch (code) {
      case '\x80':  // PROTO
        input_.Take(1);
        return;
      case '(':
        return marks_.push_back(stack_.size());
      case 'N':
        return Push({});
      case '\x88':  // NEWTRUE
      case '\x89':  // NEWFALSE
        return Push({Json(code == '\x88')});
      case 'K':
        return Push({Json(input_.Next<uint8_t>())});
      case 'M':
        return Push({Json(input_.Next<uint16_t>())});
      case 'J':
        return Push({Json(input_.Next<int32_t>())});
      case '\x8a':  // LONG1, which no field that is read can be.
        input_.Take(input_.Next<uint8_t>());
        return Push({Json("a long integer")});
      case 'G':
        return Push({Json(std::bit_cast<double>(__builtin_bswap64(input_.Next<uint64_t>())))});
      case 'X':
        return Push({Json(input_.Take(input_.Next<uint32_t>()))});
      case '}':
      case ']':
      case ')':
        return PushContainer(0);
      case '\x85':  // TUPLE1 to TUPLE3
      case '\x86':
      case '\x87':
        return PushContainer(code - '\x84');
      case 't':
        return PushContainer(SinceMark());
      case 'a':
        return Fill(1);
      case 's':
        return Fill(2);
      case 'e':
      case 'u':
        return Fill(SinceMark());
      case 'q':
      case 'r':
        memo_[code == 'q' ? input_.Next<uint8_t>() : input_.Next<uint32_t>()] = Top();
        return;
      case 'h':
      case 'j':
        return stack_.push_back(
            memo_.at(code == 'h' ? input_.Next<uint8_t>() : input_.Next<uint32_t>()));
      case 'c':
        return PushFunction();
      case 'R':
        return PushCall();
      case 'b':  // BUILD, which gives a state dictionary its metadata.
        Pop(1);
        return;
      case 'Q':  // BINPERSID, whose tuple already says where the storage is.
        return;
      default:
        throw std::invalid_argument(
            absl::StrCat("its pickle has the opcode ", static_cast<uint8_t>(code)));
    }
  }

  ByteReader input_;
  std::vector<Value> values_;
  std::vector<size_t> stack_;
  std::vector<size_t> marks_;
  std::map<uint32_t, size_t> memo_;
};

// The call's arguments are the storage, an offset into it, the shape and the strides.
StoredTensor RebuildTensor(const Pickle& pickle, const Pickle::Value& call,
                           const StoredTensor& file,
                           const std::map<std::string, std::string_view>& members) {
  const Pickle::Value& arguments = pickle.Item(call, 0);
  const Pickle::Value& storage = pickle.Item(arguments, 0);
  const auto& [item_bytes, dtype] = Storages().at(pickle.Item(storage, 1).function);
  const std::string_view bytes =
      members.at("data/" + pickle.Item(storage, 2).scalar.get<std::string>());
  StoredTensor tensor{.dtype = dtype, .file = file.file};
  uint64_t count = 1;
  for (size_t i = pickle.Item(arguments, 2).items.size(); i-- > 0;) {
    const uint32_t size = pickle.Item(pickle.Item(arguments, 2), i).scalar;
    if (pickle.Item(pickle.Item(arguments, 3), i).scalar != count || count > bytes.size())
      throw std::invalid_argument("it has a tensor that is not contiguous");
    tensor.shape.insert(tensor.shape.begin(), size);
    count *= size;
  }
  const std::string_view own =
      ByteReader{bytes.substr(pickle.Item(arguments, 1).scalar.get<uint32_t>() * item_bytes)}.Take(
          std::min(count, bytes.size() + 1) * item_bytes);
  tensor.data = {file.data, reinterpret_cast<const std::byte*>(own.data())};
  tensor.num_bytes = own.size();
  return tensor;
}

absl::StatusOr<TorchFile> ParseTorchFile(const std::string& path) try {
  CANVASS_ASSIGN_OR_RETURN(const StoredTensor file, MapWholeFile(path));
  const auto members = ReadZip({reinterpret_cast<const char*>(file.data.get()), file.num_bytes});
  const Pickle pickle(members.at("data.pkl"));
  TorchFile contents;
  std::set<const Pickle::Value*> seen;
  for (size_t i = 0; i < pickle.root().items.size(); i += 2) {
    const std::string key = pickle.Item(pickle.root(), i).scalar;
    const Pickle::Value& value = pickle.Item(pickle.root(), i + 1);
    if (!value.is_container || !value.items.empty())
      AppendMember(contents.scalars, key, value.is_container ? Json(true) : value.scalar);
    for (size_t j = 1; j < value.items.size() && (j > 1 || seen.insert(&value).second); j += 2) {
      if (pickle.Item(value, j).function != kRebuildTensor) continue;
      contents.tensors[key + "." + pickle.Item(value, j - 1).scalar.get<std::string>()] =
          RebuildTensor(pickle, pickle.Item(value, j), file, members);
    }
  }
  return contents;
} catch (const std::invalid_argument& error) {
  return Invalid(error.what());
} catch (const std::exception&) {
  return Invalid("it is damaged, or is not a dictionary from torch.save");
}

}  // namespace

absl::StatusOr<TorchFile> ReadTorchFile(const std::string& path) {
  return Within(path, ParseTorchFile(path));
}

}  // namespace canvass
