#include "delegates/xnnpack/program.h"

#include <pthreadpool_backend.h>

#include <algorithm>
#include <new>

#include "base/buffer.h"

namespace fastlite::xnnpack {
namespace {

// Below this much work, counted in elements touched, waking the other threads costs more than they save.
constexpr int64_t kParallelWork = 16384;
constexpr int64_t kMultiplyAddsPerElement = 16;

void* resolve(const Place& place, const ir::Arguments& arguments) {
  switch (place.base) {
    case Place::Base::kInput:
      return const_cast<std::byte*>(arguments.input<std::byte>(place.index)) + place.offset;
    case Place::Base::kOutput:
      return arguments.output<std::byte>(place.index) + place.offset;
    case Place::Base::kScratch:
      return arguments.scratch + place.offset;
    default:
      return nullptr;
  }
}

std::shared_ptr<pthreadpool> share_threads(const ir::Op& op, ThreadPool& pool) {
  const int64_t work = op.input().elements() + op.output().elements() + ir::multiply_adds(op) / kMultiplyAddsPerElement;
  if (pool.threads() == 1 || work < kParallelWork) return nullptr;
  const auto run = [](void* context, pthreadpool_t shared, void (*share)(pthreadpool_t, size_t)) {
    ThreadPool& threads = *static_cast<ThreadPool*>(context);
    threads.run(threads.threads(), [=](int64_t task, int /*thread*/) { share(shared, task); });
  };
  pthreadpool_t shared = pthreadpool_create_with_runner(pool.threads(), run, &pool);
  if (shared == nullptr) throw std::bad_alloc();
  return {shared, pthreadpool_destroy};
}

}  // namespace

Program::Program(const ir::Op& op, ThreadPool& pool)
    : op_(&op), threads_(share_threads(op, pool)), reads_(op.inputs.size()) {}

Place Program::place(const ir::Tensor& tensor) {
  const size_t output = std::ranges::find(op_->outputs, &tensor) - op_->outputs.begin();
  if (output < op_->outputs.size()) return {Place::Base::kOutput, output};
  const size_t input = std::ranges::find(op_->inputs, &tensor) - op_->inputs.begin();
  reads_.at(input) = true;
  return {Place::Base::kInput, input};
}

Place Program::temporary(size_t bytes) {
  const size_t end = scratch_bytes_ + round_up(bytes + kReadSlack, kAlignment);
  return {Place::Base::kScratch, 0, std::exchange(scratch_bytes_, end)};
}

void Program::run(const ir::Arguments& arguments) {
  const auto address_of = [&](const Place& place) { return resolve(place, arguments); };
  for (auto& [op, places, setup, addresses] : members_) {
    // Operators remember their pointers, so they are set up again only when an address has changed.
    if (!std::ranges::equal(places, addresses, {}, address_of)) {
      addresses.resize(places.size());
      std::ranges::transform(places, addresses.begin(), address_of);
      check(setup(op, addresses.data()));
    }
    check(xnn_run_operator(op, threads()));
  }
}

}  // namespace fastlite::xnnpack
