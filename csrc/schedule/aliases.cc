#include "schedule/aliases.h"

#include <algorithm>
#include <optional>
#include <unordered_set>

namespace fastlite::schedule {

// Every tensor is written once, so a view agrees with its whole for as long as both live. Only an update overwrites.
Aliases::Aliases(std::span<const Call> calls, const Tensors& outputs) {
  for (const ir::Tensor* output : outputs) facts_[output].is_output = true;
  for (int now = static_cast<int>(calls.size()) - 1; now >= 0; --now) {
    const Call& call = calls[now];
    int last_read = now;
    for (const ir::Tensor* output : call.outputs) {
      Facts& facts = facts_[output];
      facts.writer = &call;
      facts.first_write = now;
      if (call.copy.kind == Copy::Kind::kCut) last_read = std::max(last_read, facts.last_read);
    }
    for (const ir::Tensor* input : call.inputs) {
      Facts& facts = facts_[input];
      facts.last_read = std::max(facts.last_read, last_read);
    }
  }
  for (int now = 0; now < std::ssize(calls); ++now) {
    const Call& call = calls[now];
    const Copy::Kind kind = call.copy.kind;
    needless_.push_back((kind == Copy::Kind::kJoin && join(call)) || (kind == Copy::Kind::kCut && cut(call)));
    for (size_t output = 0; kind == Copy::Kind::kNone && output < call.outputs.size(); ++output) {
      update(call, output, now);
    }
  }
}

Aliases::Place Aliases::place_of(const ir::Tensor& tensor) const {
  Place place{&tensor, 0};
  for (Place outer = facts_.at(&tensor).place; outer.whole != nullptr; outer = facts_.at(outer.whole).place) {
    place = {outer.whole, place.offset + outer.offset};
  }
  return place;
}

const ir::Tensor* Aliases::whole_of(const ir::Tensor* tensor) const {
  return tensor != nullptr ? place_of(*tensor).whole : nullptr;
}

// Whether the memory that holds the tensor holds nothing else, and is the schedule's own.
bool Aliases::can_move(const ir::Tensor& tensor) const {
  const ir::Tensor* whole = whole_of(&tensor);
  const Facts& facts = facts_.at(whole);
  return facts.writer != nullptr && !facts.is_output && bytes_of(*whole) == bytes_of(tensor);
}

void Aliases::move(const ir::Tensor& tensor, const ir::Tensor& into, size_t offset) {
  Facts& moved = facts_.at(whole_of(&tensor));
  Facts& home = facts_.at(&into);
  moved.place = {&into, offset};
  home.first_write = std::min(home.first_write, moved.first_write);
  home.last_read = std::max(home.last_read, moved.last_read);
  if (bytes_of(tensor) == bytes_of(into)) home.origin = moved.origin;
}

// A step may read past an input's end, and there another of its threads must not be writing.
bool Aliases::is_written_from(const ir::Tensor& tensor, const ir::Tensor& source) const {
  return std::ranges::any_of(facts_.at(whole_of(&tensor)).writer->inputs,
                             [&](const ir::Tensor* input) { return whole_of(input) == whole_of(&source); });
}

bool Aliases::join(const Call& call) {
  std::unordered_set<const ir::Tensor*> distinct;
  for (const ir::Tensor* part : call.inputs) {
    if (!can_move(*part) || !distinct.insert(whole_of(part)).second) return false;
  }
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    if (is_written_from(*call.inputs[i], *call.inputs[i - 1])) return false;
  }
  for (size_t i = 0; i < call.inputs.size(); ++i) move(*call.inputs[i], *call.outputs[0], call.copy.offsets[i]);
  return true;
}

bool Aliases::cut(const Call& call) {
  const ir::Tensor& input = *call.inputs[0];
  if (std::ranges::none_of(call.outputs, [&](const ir::Tensor* part) { return facts_.at(part).is_output; })) {
    const Place source = place_of(input);
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      facts_.at(call.outputs[i]).place = {source.whole, source.offset + call.copy.offsets[i]};
    }
    return true;
  }
  // An output has memory of its own, so the input is written there instead.
  if (call.outputs.size() != 1 || bytes_of(input) != bytes_of(*call.outputs[0]) || !can_move(input)) return false;
  move(input, *call.outputs[0], 0);
  return true;
}

// The old value may be overwritten once nothing else will read it, under any name.
void Aliases::update(const Call& call, size_t output, int now) {
  const std::optional<size_t> input = call.step->updated_input(output);
  if (!input || call.inputs[*input] == nullptr || call.outputs[output] == nullptr) return;
  const ir::Tensor& result = *call.outputs[output];
  const ir::Tensor& whole = *whole_of(call.inputs[*input]);
  const auto is_in_whole = [&](const ir::Tensor* other) { return whole_of(other) == &whole; };
  if (whole.constant || bytes_of(whole) != bytes_of(result) || bytes_of(*call.inputs[*input]) != bytes_of(result) ||
      facts_.at(&whole).last_read > now || std::ranges::count_if(call.inputs, is_in_whole) > 1) {
    return;
  }
  if (facts_.at(&whole).writer == nullptr) {
    facts_.at(&result).origin = &whole;
  } else if (can_move(whole)) {
    move(whole, result, 0);
  }
}

}  // namespace fastlite::schedule
