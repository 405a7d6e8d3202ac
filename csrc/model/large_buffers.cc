#include "model/large_buffers.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <unordered_map>

#include "base/error.h"
#include "model/layout.h"

namespace fastlite::model {
namespace {

constexpr size_t kLargeBytes = size_t{8} << 20;

// Follows a flatbuffer's offsets in the file itself, reading only the blocks that they lead to. Throws Error.
class Peeker {
 public:
  explicit Peeker(const platform::File& file) : file_(file) {}

  template <typename T>
  T at(uint64_t position) {
    FL_CHECK(position < file_.size() && sizeof(T) <= file_.size() - position, "past the end");
    const uint64_t start = position / kBlock * kBlock;
    const auto [block, is_new] = blocks_.try_emplace(start);
    const auto bytes = std::span(block->second).first(std::min<uint64_t>(sizeof(Block), file_.size() - start));
    FL_CHECK(!is_new || file_.read(start, bytes), "unreadable");
    T value{};
    std::memcpy(&value, &bytes[position - start], sizeof value);
    return value;
  }

  uint64_t follow(uint64_t position) { return position + at<flatbuffers::uoffset_t>(position); }

  // 0 where the table lacks the field.
  uint64_t locate(uint64_t table, const Field& field) {
    const uint64_t vtable = table - at<flatbuffers::soffset_t>(table);
    if (slot(field) >= at<flatbuffers::voffset_t>(vtable)) return 0;
    const auto offset = at<flatbuffers::voffset_t>(vtable + slot(field));
    return offset == 0 ? 0 : table + offset;
  }

 private:
  static constexpr size_t kBlock = 256;
  using Block = std::array<std::byte, kBlock + sizeof(uint64_t)>;

  const platform::File& file_;
  std::unordered_map<uint64_t, Block> blocks_;
};

std::vector<Extent> list_buffers(const platform::File& file) {
  constexpr size_t kOffset = sizeof(flatbuffers::uoffset_t);
  constexpr uint32_t kMostBuffers = 1 << 18;  // a damaged count must not cost much
  const Field& buffers = root_schema().field("buffers");
  const TableSchema& schema = *buffers.type.tables;
  Peeker peeker(file);
  const uint64_t list = peeker.follow(peeker.locate(peeker.follow(0), buffers));
  const auto count = peeker.at<uint32_t>(list);
  FL_CHECK(count <= kMostBuffers, "too many buffers");
  std::vector<Extent> extents;
  for (uint64_t i = 1; i <= count; ++i) {
    const uint64_t table = peeker.follow(list + i * kOffset);
    const auto number = [&](std::string_view name) {
      const uint64_t position = peeker.locate(table, schema.field(name));
      return position == 0 ? 0 : peeker.at<uint64_t>(position);
    };
    uint64_t offset = number("offset");
    uint64_t size = number("size");
    if (offset <= 1) {
      const uint64_t data = peeker.locate(table, schema.field("data"));
      if (data == 0) continue;
      offset = peeker.follow(data) + kOffset;
      size = peeker.at<uint32_t>(offset - kOffset);
    }
    FL_CHECK(offset <= file.size() && size <= file.size() - offset, "past the end");
    extents.push_back({static_cast<size_t>(offset), static_cast<size_t>(size)});
  }
  return extents;
}

// The input that an operator looks rows up in, or kAbsent.
int table_of(const Operator& op) {
  if (op.is_custom || op.inputs.size() < 2) return kAbsent;
  if (op.name == "GATHER" || op.name == "GATHER_ND") return op.inputs[0];
  return op.name == "EMBEDDING_LOOKUP" ? op.inputs[1] : kAbsent;
}

// By tensor. Converters store a table in float16 or int8 and widen it with DEQUANTIZE.
std::vector<bool> find_tables(const Subgraph& graph) {
  std::vector<bool> is_table(graph.tensors.size());
  for (auto op = graph.operators.rbegin(); op != graph.operators.rend(); ++op) {
    const bool widens_table =
        op->name == "DEQUANTIZE" && op->inputs.size() == 1 && op->outputs.size() == 1 && is_table[op->outputs[0]];
    if (const int table = widens_table ? op->inputs[0] : table_of(*op); table != kAbsent) is_table[table] = true;
  }
  return is_table;
}

}  // namespace

std::vector<Extent> find_large_buffers(const platform::File& file) {
  if (file.size() < kLargeBytes) return {};
  try {
    std::vector<Extent> extents = list_buffers(file);
    if (!sort_disjoint(extents)) return {};
    std::erase_if(extents, [](Extent extent) { return extent.size < kLargeBytes; });
    return extents;
  } catch (const Error&) {
    return {};  // the verifier will say what is wrong
  }
}

void read_large_weights(const Model& model) {
  std::vector<const Constant*> large;
  for (const Subgraph& graph : model.subgraphs) {
    const std::vector<bool> is_table = find_tables(graph);
    for (size_t index = 0; index < graph.tensors.size(); ++index) {
      const Tensor& tensor = graph.tensors[index];
      if (!tensor.constant || tensor.sparsity || tensor.constant->size() < kLargeBytes) continue;
      if (is_table[index]) tensor.constant->release();
      large.push_back(tensor.constant.get());
    }
  }
  for (const Constant* constant : large) {
    if (!constant->is_read_in_parts()) constant->bytes();
  }
}

}  // namespace fastlite::model
