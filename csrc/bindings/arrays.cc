#include "bindings/arrays.h"

#include <pybind11/numpy.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "base/strings.h"
#include "bindings/arguments.h"
#include "bindings/errors.h"
#include "compute/conversion/convert.h"

namespace fastlite::bindings {
namespace {

using Api = py::detail::npy_api;

// By DType. As in LiteRT, packed integers and 8-bit floats are seen as bytes; bfloat16 is seen as its bits.
constexpr std::array<const char*, kDTypeCount> kNumPyNames{
    "float32",   "float16", "int32",   "uint8",      "int64",  "bytes",  "bool",   "int16",
    "complex64", "int8",    "float64", "complex128", "uint64", "object", "object", "uint32",
    "uint16",    "int8",    "uint16",  "int8",       "uint8",  "int8",   "int8"};

// Looked up once: pybind11's own accessors cost as much as a tiny model does.
struct NumPy {
  NumPy() {
    for (size_t i = 0; i < dtypes.size(); ++i) dtypes[i] = py::dtype(kNumPyNames[i]).release().ptr();
  }
  PyObject* dtype(DType type) const { return dtypes[static_cast<size_t>(type)]; }

  const Api& api = Api::get();
  std::array<PyObject*, kDTypeCount> dtypes{};
};

const NumPy& numpy() {
  static const NumPy* tables = nullptr;  // guarded by the GIL; a guarded static could deadlock with it
  if (tables == nullptr) [[unlikely]] {
    tables = new NumPy;
  }
  return *tables;
}

auto& fields(const py::object& array) { return *py::detail::array_proxy(array.ptr()); }
py::dtype dtype_of(const py::object& array) { return py::reinterpret_borrow<py::dtype>(fields(array).descr); }

py::object new_array(DType type, const Shape& shape, void* data = nullptr, int flags = 0) {
  std::array<Py_intptr_t, kMaxRank> dims;
  std::ranges::copy(shape, dims.begin());
  const NumPy& tables = numpy();
  PyObject* dtype = tables.dtype(type);
  Py_INCREF(dtype);
  return checked(tables.api.PyArray_NewFromDescr_(tables.api.PyArray_Type_, dtype, shape.rank(), dims.data(), nullptr,
                                                  data, flags, nullptr));
}

py::object string_array(const Shape& shape, std::span<const std::byte> bytes) {
  const std::vector<std::string_view> strings = decode_strings(bytes);
  py::object array = new_array(DType::kVariant, shape);
  auto* items = reinterpret_cast<PyObject**>(fields(array).data);
  for (size_t i = 0; i < static_cast<size_t>(shape.elements()); ++i) {
    // A tensor that was never written has no strings.
    const std::string_view string = i < strings.size() ? strings[i] : "";
    Py_XSETREF(items[i], py::bytes(string).release().ptr());
  }
  return array;
}

// It holds each array itself, so a count of 1 means that the program has dropped it, and every slice of it.
class ViewArrays final : public runtime::Arrays {
 public:
  // A loop that drops each array gets the same one again, unless it has changed its form.
  py::object get(DType type, const runtime::View& view) {
    if (!all_.empty() && all_.back().ref_count() == 1) {
      const auto& last = fields(all_.back());
      if (last.descr == numpy().dtype(type) && last.flags == flags_ &&
          std::ranges::equal(view.shape, std::span(last.dimensions, last.nd))) {
        return all_.back();
      }
    }
    if (std::has_single_bit(all_.size())) std::erase_if(all_, is_dropped);
    all_.push_back(view_array(type, view.shape, {view.memory, view.memory->data()}, true));
    flags_ = fields(all_.back()).flags;
    return all_.back();
  }

  bool are_held() override { return !std::all_of(all_.rbegin(), all_.rend(), is_dropped); }
  void make_read_only() override {
    for (const py::object& array : all_) fields(array).flags &= ~Api::NPY_ARRAY_WRITEABLE_;
  }

 private:
  static bool is_dropped(const py::object& array) { return array.ref_count() == 1; }

  std::vector<py::object> all_;
  int flags_ = 0;
};

constexpr bool is_packed(DType type) { return is_one_of(type, DType::kInt4, DType::kUInt4, DType::kInt2); }

}  // namespace

py::object scalar_class(DType type) { return py::handle(numpy().dtype(type)).attr("type"); }

Array::Array(py::handle value) : array_(py::reinterpret_borrow<py::object>(value)) {
  const Api& api = numpy().api;
  if (!Py_IS_TYPE(value.ptr(), api.PyArray_Type_) || (fields(array_).flags & Api::NPY_ARRAY_C_CONTIGUOUS_) == 0) {
    array_ = checked(api.PyArray_FromAny_(value.ptr(), nullptr, 0, 0,
                                          Api::NPY_ARRAY_C_CONTIGUOUS_ | Api::NPY_ARRAY_ENSUREARRAY_, nullptr));
  }
  const char order = py::detail::array_descriptor_proxy(fields(array_).descr)->byteorder;
  if (order == '>') array_ = array_.attr("astype")(dtype_of(array_).attr("newbyteorder")("="));
}

bool Array::holds(DType type) const {
  if (!runtime::has_array_form(type)) return false;
  PyObject* wanted = numpy().dtype(type);
  if (fields(array_).descr == wanted) return true;
  if (type == DType::kString) return std::string_view("OSU").find(dtype_of(array_).kind()) != std::string_view::npos;
  return numpy().api.PyArray_EquivTypes_(fields(array_).descr, wanted);
}

std::string Array::type_name() const { return py::str(dtype_of(array_)); }

bool Array::has_shape(const Shape& shape) const {
  const auto& array = fields(array_);
  return array.nd == shape.rank() && std::equal(shape.begin(), shape.end(), array.dimensions);
}

Shape Array::shape() const {
  std::array<int64_t, kMaxRank> dims{};
  const auto& array = fields(array_);
  if (array.nd > kMaxRank) reject("An array of rank ", array.nd, " is past the limit of ", kMaxRank);
  std::copy_n(array.dimensions, array.nd, dims.begin());
  return Shape(std::span<const int64_t>(dims.data(), array.nd));
}

std::span<std::byte> Array::memory() const {
  const auto bytes = static_cast<size_t>(py::reinterpret_borrow<py::array>(array_).nbytes());
  return {reinterpret_cast<std::byte*>(fields(array_).data), bytes};
}

std::shared_ptr<const std::byte> Array::share() const {
  return {std::make_shared<py::object>(array_), memory().data()};
}

bool Array::is_writable() const { return (fields(array_).flags & Api::NPY_ARRAY_WRITEABLE_) != 0; }

void Array::copy_to(Tensor& tensor) const {
  const char* data = fields(array_).data;
  if (tensor.type == DType::kString) {
    copy_strings_to(tensor);
  } else if (is_packed(tensor.type)) {
    const auto count = static_cast<size_t>(tensor.elements());
    compute::pack_bits(tensor.type, reinterpret_cast<const int8_t*>(data), tensor.as<uint8_t>(), count);
  } else if (tensor.type == DType::kBool) {
    // An array viewed as bool may hold any byte, and kernels read only 0 and 1.
    std::transform(data, data + tensor.bytes, tensor.as<bool>(), [](char byte) { return byte != 0; });
  } else if (tensor.bytes > 0) {
    std::memmove(tensor.data, data, tensor.bytes);  // the array may be a view of the tensor
  }
}

void Array::copy_strings_to(Tensor& tensor) const {
  const py::list items = array_.attr("ravel")().attr("tolist")();
  std::vector<std::string_view> strings;
  for (const py::handle item : items) {
    if (!PyBytes_Check(item.ptr()) && !PyUnicode_Check(item.ptr())) {
      reject("A string tensor holds bytes or str, but the array has an element of type ", Py_TYPE(item.ptr())->tp_name);
    }
    strings.push_back(PyUnicode_Check(item.ptr()) ? to_utf8(item)
                                                  : std::string_view(py::reinterpret_borrow<py::bytes>(item)));
  }
  tensor.assign_strings(Shape(tensor.shape), strings);
}

py::object copy_array(DType type, const Shape& shape, std::span<const std::byte> bytes) {
  if (type == DType::kString) return string_array(shape, bytes);
  if (!runtime::has_array_form(type)) reject("A tensor of type ", type, " has no value that NumPy can hold");
  const auto count = static_cast<size_t>(shape.elements());
  const size_t size = divide_up(count * element_bits(type), 8);
  if (bytes.size() < size) reject("A tensor of shape ", shape, " has no value yet; call invoke() first");
  py::object array = new_array(type, shape);
  if (is_packed(type)) {
    compute::unpack_bits(type, reinterpret_cast<const uint8_t*>(bytes.data()),
                         reinterpret_cast<int8_t*>(fields(array).data), count);
  } else if (size > 0) {
    std::memcpy(fields(array).data, bytes.data(), size);
  }
  return array;
}

py::object tensor_value(const Tensor& tensor) {
  // As in LiteRT, a sparse tensor gives the values that it stores, and a number of rank 0 is a NumPy scalar.
  const auto& sparsity = tensor.source->sparsity;
  py::object array;
  if (tensor.constant) {
    const Constant& constant = sparsity ? *sparsity->values : *tensor.constant;
    const Shape shape =
        sparsity ? Shape{static_cast<int64_t>(constant.size()) * 8 / element_bits(tensor.type)} : tensor.shape;
    array = copy_array(tensor.type, shape, {constant.bytes().get(), constant.size()});
  } else {
    array = copy_array(tensor);
  }
  if (tensor.shape.rank() == 0 && tensor.type != DType::kString) return array[py::tuple()];
  return array;
}

py::object view_array(DType type, const Shape& shape, std::shared_ptr<const std::byte> memory, bool writable) {
  py::object array =
      new_array(type, shape, const_cast<std::byte*>(memory.get()), writable ? Api::NPY_ARRAY_WRITEABLE_ : 0);
  py::capsule base(new auto(std::move(memory)), [](void* held) { delete static_cast<decltype(memory)*>(held); });
  if (numpy().api.PyArray_SetBaseObject_(array.ptr(), base.release().ptr()) != 0) throw py::error_already_set();
  return array;
}

py::object view_array(DType type, runtime::View& view) {
  if (!view.arrays) view.arrays = std::make_unique<ViewArrays>();
  return static_cast<ViewArrays&>(*view.arrays).get(type, view);
}

}  // namespace fastlite::bindings
