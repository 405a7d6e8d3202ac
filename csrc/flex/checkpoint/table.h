#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

// The sorted table that holds a checkpoint: blocks of keys and values, each with a checksum, then an index of the
// blocks, then a footer that points to the index.
namespace fastlite::flex {

std::string write_table(const std::map<std::string, std::string>& entries);
// The values in order, as views of `file`. Throws, naming the cause, unless the whole table is sound.
std::vector<std::string_view> read_table_values(std::string_view file);

}  // namespace fastlite::flex
