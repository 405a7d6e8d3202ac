#pragma once

#include <string_view>
#include <vector>

#include "model/options.h"
#include "model/schema.h"

namespace fastlite::model {

// Any table of a verified file. It reads like an operator's options, and also leads to the tables below it.
class Record : public Options {
 public:
  using Options::Options;

  // A table or a union's member; not `present` if the file has none, or a member that the schema lacks.
  Record record(std::string_view field) const;
  std::vector<Record> records(std::string_view field) const;
};

}  // namespace fastlite::model
