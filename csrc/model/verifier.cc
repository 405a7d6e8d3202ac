#include "model/verifier.h"

#include <flatbuffers/string.h>
#include <flatbuffers/table.h>
#include <flatbuffers/verifier.h>

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "model/identify.h"
#include "model/layout.h"

namespace fastlite::model {
namespace {

using flatbuffers::Table;

// Tables may share lists and other tables, so a small file could describe a huge model. Reading stays linear in the
// file because it may visit only this many times its size.
constexpr uint64_t kMaxVisitsPerByte = 32;

class Walk {
 public:
  // The flatbuffer of a file over 2 GiB is at its start, and the rest is buffers.
  explicit Walk(std::span<const std::byte> content)
      : start_(reinterpret_cast<const uint8_t*>(content.data())),
        size_(content.size()),
        verifier_(start_, std::min<size_t>(size_, FLATBUFFERS_MAX_BUFFER_SIZE - 1), /*max_depth=*/64,
                  /*max_tables=*/std::numeric_limits<flatbuffers::uoffset_t>::max()) {}

  Record root() {
    const size_t offset = verifier_.VerifyOffset(0);
    require(offset != 0, root_schema());
    const auto* root = reinterpret_cast<const Table*>(start_ + offset);
    table(*root, root_schema());
    return {&root_schema(), root};
  }

 private:
  void require(bool holds, const TableSchema& schema, std::string_view field = "table") const {
    if (holds) return;
    reject("the file is cut short or damaged: a ", schema.name, "'s ", field, " does not lie within its ", size_,
           " bytes");
  }

  void visit(uint64_t bytes) {
    visited_ += bytes;
    if (visited_ > kMaxVisitsPerByte * size_) reject("the file is damaged: its tables overlap again and again");
  }

  void table(const Table& stored, const TableSchema& schema) {
    require(stored.VerifyTableStart(verifier_), schema);
    visit(2 * sizeof(flatbuffers::uoffset_t));
    for (const Field& field : schema.fields) require(contents(stored, field), schema, field.name);
    verifier_.EndTable();
  }

  bool contents(const Table& stored, const Field& field) {
    const Type& type = field.type;
    if (type.kind < Kind::kString && !type.is_list) {
      return visit_stored(type.kind,
                          [&]<typename T>(T) { return stored.VerifyField<T>(verifier_, slot(field), sizeof(T)); });
    }
    if (type.kind == Kind::kUnion && !stored.VerifyField<uint8_t>(verifier_, tag_slot(field), 1)) return false;
    if (!stored.VerifyOffset(verifier_, slot(field))) return false;
    const auto* pointee = stored.GetPointer<const uint8_t*>(slot(field));
    if (pointee == nullptr) return true;
    if (type.is_list) return list(pointee, type);
    if (type.kind == Kind::kString) {
      return verifier_.VerifyString(reinterpret_cast<const flatbuffers::String*>(pointee));
    }
    if (const TableSchema* schema = target(stored, field)) table(*reinterpret_cast<const Table*>(pointee), *schema);
    return true;
  }

  bool list(const uint8_t* stored, const Type& type) {
    size_t end = 0;
    if (!verifier_.VerifyVectorOrString(stored, stored_size(type.kind), &end)) return false;
    // Bytes are read in place, so sharing them costs nothing.
    if (type.kind != Kind::kUInt8) visit(end - (stored - start_));
    if (type.kind != Kind::kTable) return true;
    constexpr size_t kStep = sizeof(flatbuffers::uoffset_t);
    for (size_t entry = stored - start_ + kStep; entry < end; entry += kStep) {
      const size_t offset = verifier_.VerifyOffset(entry);
      if (offset == 0) return false;
      table(*reinterpret_cast<const Table*>(start_ + entry + offset), *type.tables);
    }
    return true;
  }

  const uint8_t* start_;
  size_t size_;
  flatbuffers::Verifier verifier_;
  uint64_t visited_ = 0;
};

}  // namespace

Record verify(std::span<const std::byte> content) {
  require_tflite({reinterpret_cast<const char*>(content.data()), content.size()});
  return Walk(content).root();
}

}  // namespace fastlite::model
