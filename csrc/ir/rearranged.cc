#include "ir/rearranged.h"

#include <utility>
#include <vector>

#include "base/error.h"

namespace fastlite::ir {
namespace {

using Constants = std::vector<std::shared_ptr<const Constant>>;

class Rearranger final : public Constant::Source {
 public:
  Rearranger(Constants sources, size_t bytes, Rearrangement rearrangement)
      : sources_(std::move(sources)), bytes_(bytes), rearrangement_(std::move(rearrangement)) {}

  Constant::Bytes read() override {
    std::vector<Constant::Bytes> held;
    std::vector<const std::byte*> data;
    for (const auto& source : sources_) data.push_back(source ? held.emplace_back(source->bytes()).get() : nullptr);
    Buffer result(bytes_);
    rearrangement_(data, result.data());
    return Constant::share(std::move(result));
  }

  bool retire(const std::byte* /*bytes*/) override {
    for (const auto& source : sources_) {
      if (source) source->release();
    }
    return true;
  }

 private:
  Constants sources_;
  size_t bytes_;
  Rearrangement rearrangement_;
};

}  // namespace

std::shared_ptr<const Constant> rearranged(std::span<const Tensor* const> sources, Key key, size_t bytes,
                                           Rearrangement rearrangement) {
  Constants constants;
  const Constant* anchor = nullptr;
  for (const Tensor* source : sources) {
    constants.push_back(source != nullptr ? source->constant : nullptr);
    key.add(source != nullptr ? Key{source->constant->id(), source->type, source->shape} : Key{uint64_t{0}});
    if (source != nullptr) anchor = source->constant.get();
  }
  FL_CHECK(anchor != nullptr, "its weights are missing");
  return anchor->derived<Constant>({&rearrangement.target_type(), key}, [&] {
    return std::make_shared<Constant>(bytes, nullptr, std::make_unique<Rearranger>(constants, bytes, rearrangement),
                                      anchor->store());
  });
}

}  // namespace fastlite::ir
