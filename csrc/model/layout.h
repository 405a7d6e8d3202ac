#pragma once

#include <flatbuffers/table.h>

#include "model/schema.h"

// Where FlatBuffers keeps the schema's fields.
namespace fastlite::model {

using TableList = flatbuffers::Vector<flatbuffers::Offset<flatbuffers::Table>>;

// A vtable holds two sizes, then an entry for each field.
inline flatbuffers::voffset_t slot(const Field& field) { return 2 * (field.number + 2); }
inline flatbuffers::voffset_t tag_slot(const Field& union_field) { return slot(union_field) - 2; }

// The schema of the table that a field points to; null for a union that is empty or has a member newer than ours.
inline const TableSchema* target(const flatbuffers::Table& table, const Field& field) {
  if (field.type.kind != Kind::kUnion) return field.type.tables;
  const auto tag = table.GetField<uint8_t>(tag_slot(field), 0);
  return tag == 0 || tag > field.type.table_count ? nullptr : &field.type.tables[tag - 1];
}

}  // namespace fastlite::model
