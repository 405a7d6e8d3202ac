#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "compute/elementwise/gates.h"
#include "kernels/recurrent/product.h"

namespace fastlite::kernels {

// The input gate is last because an LSTM may lack it (CIFG). A plain RNN has just the first.
enum Gate { kForget, kCandidate, kOutputGate, kInputGate, kMostGates };
using PerGate = std::array<const ir::Tensor*, kMostGates>;

// One direction of a recurrent layer. Its tensors are checked already, null where absent, and need not outlive the
// cell.
struct CellSpec {
  int gates = 0;
  int units = 0;    // of each gate
  int outputs = 0;  // fewer than `units` after a projection
  int steps = 0;
  int batch = 0;
  bool time_major = true;
  bool backward = false;

  const ir::Tensor* input = nullptr;
  const ir::Tensor* auxiliary = nullptr;
  const ir::Tensor* hidden = nullptr;
  const ir::Tensor* cell = nullptr;
  const ir::Tensor* output = nullptr;
  PerGate input_weights{};
  PerGate auxiliary_weights{};
  PerGate recurrent_weights{};  // a vector stands for a diagonal matrix
  PerGate peepholes{};
  PerGate biases{};
  PerGate gains{};  // of layer normalization
  const ir::Tensor* projection = nullptr;
  const ir::Tensor* projection_bias = nullptr;
  std::vector<const Quantization*> intermediates;

  compute::GateActivation activation;
  float cell_clip = 0;  // 0 for none
  float projection_clip = 0;
  bool asymmetric_inputs = false;
  int threads = 1;

  WeightList used(const PerGate& tensors) const { return {tensors.data(), static_cast<size_t>(gates)}; }
  bool normalizes() const { return gains[kForget] != nullptr; }
};

struct CellMemory {
  const std::byte* input;
  const std::byte* auxiliary;
  std::byte* hidden;
  std::byte* cell;
  std::byte* output;
  size_t output_pitch;  // bytes from one step of one batch entry to the next in memory
  std::byte* scratch;
  ThreadPool& pool;
};

// Runs a sequence: the input's products for all steps at once, then each step's recurrent product and update.
// Subclasses do the arithmetic in between.
class Cell {
 public:
  Cell(const Cell&) = delete;
  Cell& operator=(const Cell&) = delete;
  virtual ~Cell() = default;

  size_t scratch_bytes() const;
  void run(const CellMemory& memory) const;

 protected:
  explicit Cell(const CellSpec& spec);

  // One step of one batch entry. Sums are float32 or int32, `units_` for each gate, and may be overwritten.
  struct Entry {
    void* input_sums;
    void* recurrent_sums;
    void* spare;  // as large as the sums
    void* cell;
    const void* previous;  // the hidden state
    void* result;          // the same, or the projection's input
  };
  virtual void update(const Entry& entry) const = 0;
  // Turns the projection's sums into the hidden state.
  virtual void finish_projection(const void* sums, int64_t count, void* hidden) const = 0;
  // `input` gives the type and quantization of what `update` writes.
  void set_projection(const CellSpec& spec, const ir::Tensor& input, FloatRange clamp = {});

  int gates_;
  int units_;

 private:
  int steps_;
  int batch_;
  bool time_major_;
  bool backward_;
  // Bytes for each batch entry.
  size_t sum_bytes_;
  size_t hidden_bytes_;
  size_t cell_bytes_;
  size_t projected_bytes_ = 0;
  int outputs_;

  StackedProduct input_product_;
  StackedProduct auxiliary_product_;
  StackedProduct recurrent_product_;
  StackedProduct projection_;

  steps::ScratchLayout layout_;  // the products' own scratch follows it
  size_t input_sums_ = 0;
  size_t auxiliary_sums_ = 0;
  size_t recurrent_sums_ = 0;
  size_t spare_ = 0;
  size_t projected_ = 0;
  size_t projection_sums_ = 0;
};

// For a float32 input, with float32 or 8-bit weights.
std::unique_ptr<Cell> make_float_cell(const CellSpec& spec);
// An LSTM with an int8 or int16 input and 16-bit gates, described by 5 intermediate tensors.
std::unique_ptr<Cell> make_integer_lstm(const CellSpec& spec);
// An int8 LSTM that rounds each product to 8 bits, described by 12 intermediate tensors.
std::unique_ptr<Cell> make_narrow_integer_lstm(const CellSpec& spec);

}  // namespace fastlite::kernels
