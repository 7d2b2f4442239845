// DLPack tensors as the arguments of a call, and between their two forms.
#include "runtime/dlpack.h"

#include <algorithm>
#include <array>
#include <string>

#include <axle/limits.h>

#include "runtime/dlpack_abi.h"
#include "runtime/error.h"
#include "runtime/files/convert.h"
#include "runtime/shape.h"

namespace axle::runtime::dlpack {
namespace {

// In the order of DType.
constexpr std::array<ElementType, 9> element_types = {{{ieee_float, 64, 1},
                                                       {ieee_float, 32, 1},
                                                       {ieee_float, 16, 1},
                                                       {brain_float, 16, 1},
                                                       {integer, 64, 1},
                                                       {integer, 32, 1},
                                                       {integer, 8, 1},
                                                       {natural, 8, 1},
                                                       {boolean, 8, 1}}};

using Strides = std::array<i64, limits::rank>;

Versioned* opened(DLManagedTensorVersioned* tensor) { return reinterpret_cast<Versioned*>(tensor); }
DLManagedTensorVersioned* closed(Versioned* tensor) { return reinterpret_cast<DLManagedTensorVersioned*>(tensor); }

template <class Managed>
void call_deleter(Managed* tensor) {
  if (tensor != nullptr && tensor->deleter != nullptr) tensor->deleter(tensor);
}

template <class Wrapper, class Wrapped>
void delete_wrapper(Wrapper* wrapper) {
  call_deleter(static_cast<Wrapped*>(wrapper->owner));
  delete wrapper;
}

[[noreturn]] void fail_version(const Versioned& tensor, std::string_view label) {
  fail(AXLE_UNSUPPORTED, {label, " is of DLPack ", tensor.major, ".", tensor.minor, ", but must be of 1.x"});
}

using axle::name_of;

std::string name_of(ElementType type) {
  constexpr std::array prefixes = {"i", "u", "f", "handle", "bf", "complex", "bool"};
  const std::string scalar = type.code < prefixes.size()
                                 ? join({prefixes[type.code], type.bits})
                                 : join({"of DLPack's type ", static_cast<int>(type.code), " in ", type.bits, " bits"});
  return type.lanes == 1 ? scalar : join({scalar, " x ", type.lanes});
}

bool is_host(Place place) { return place.type == cpu || place.type == cuda_pinned; }

std::string name_of(Place place) {
  if (is_host(place)) return "in host memory";
  if (place.type == cuda) return join({"on CUDA device ", place.number});
  if (place.type == cuda_managed) return "in CUDA managed memory";
  return join({"on a device of DLPack's type ", static_cast<int>(place.type)});
}

Place place_of(const LoadedModel& model) {
  const i64 target = model.device().program.target;
  if (target != AXLE_CUDA && target != AXLE_CUDA_EMULATED) return {cpu, 0};
  return {cuda, static_cast<i32>(model.cuda_device())};
}

bool reaches(Place kernels, Place data) {
  return kernels.type == cuda && (data.type == cuda_managed || (data.type == cuda && data.number == kernels.number));
}

// Checks all that is particular to DLPack but the strides. The rest is left to the call.
AxleTensor checked(const Versioned& given, const AxleFunctionInfo& function, i64 position, Place kernels) {
  const auto label = [&] { return label_of(function, position); };
  if (given.major != major_version) fail_version(given, label());
  const Tensor& tensor = given.tensor;
  const AxleTensorInfo& info = function.arguments[position];
  if (!is_host(tensor.place) && !reaches(kernels, tensor.place)) {
    fail(AXLE_INVALID_ARGUMENT, {label(), " is ", name_of(tensor.place), ", but the model is ", name_of(kernels)});
  }
  const auto type = std::ranges::find(element_types, tensor.element);
  if (type == element_types.end()) {
    fail(AXLE_DTYPE_MISMATCH, {label(), " is ", name_of(tensor.element), ", but must be ", name_of(dtype_in(info))});
  }
  const bool is_input = position < function.input_count;
  if (!is_input && (given.flags & read_only) != 0) fail(AXLE_INVALID_ARGUMENT, {label(), " is read-only"});
  const AxleTensor result = {
      tensor.data == nullptr ? nullptr : static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
      static_cast<AxleDType>(type - element_types.begin()), tensor.rank, tensor.extents};
  check_description(result, is_input ? "input" : "output", info.name);
  return result;
}

// Strides say nothing where there is no step to take.
bool is_dense(const Tensor& tensor) {
  if (tensor.strides == nullptr || std::count(tensor.extents, tensor.extents + tensor.rank, 0) > 0) return true;
  std::uint64_t stride = 1;
  for (i64 axis = tensor.rank - 1; axis >= 0; stride *= tensor.extents[axis--]) {
    if (tensor.extents[axis] != 1 && static_cast<std::uint64_t>(tensor.strides[axis]) != stride) return false;
  }
  return true;
}

Buffer dense_copy(const AxleTensor& tensor, const i64* strides, const char* name) {
  const std::span extents(tensor.extents, tensor.rank);
  const i64 element_size = size_of(static_cast<DType>(tensor.dtype));
  Strides bytes{};
  for (i64 axis = 0; axis < tensor.rank; ++axis) bytes[axis] = extents[axis] == 1 ? 0 : strides[axis] * element_size;
  Buffer copy = allocate_host(checked_bytes(extents, element_size, name));
  copy_strided(static_cast<const std::byte*>(tensor.data), extents, bytes, element_size, copy.data());
  return copy;
}

// An output that the runtime allocates, with all that it points to.
struct Output {
  Versioned exported;
  Strides extents{};
  Strides strides{};
  std::shared_ptr<const LoadedModel> model;  // whose GPU must outlive memory on it
  Buffer memory;
};

Versioned* allocate_output(const AxleTensorInfo& info, const Arguments& inputs, Place place,
                           const std::shared_ptr<const LoadedModel>& model) {
  auto output = std::make_unique<Output>();
  for (i64 axis = 0; axis < info.rank; ++axis) output->extents[axis] = inputs.extent_of(info.axes[axis]);
  const i64 bytes = checked_bytes(std::span(output->extents).first(info.rank), size_of(dtype_in(info)), info.name);
  for (i64 axis = info.rank - 1, stride = 1; axis >= 0; --axis) {
    output->strides[axis] = stride;
    if (bytes > 0) stride *= output->extents[axis];
  }
  if (!is_host(place)) output->model = model;
  if (bytes > 0) output->memory = is_host(place) ? allocate_host(bytes) : model->device().allocate(bytes);
  output->exported = {.major = major_version,
                      .minor = 0,
                      .owner = output.get(),
                      .deleter = [](Versioned* self) { delete static_cast<Output*>(self->owner); },
                      .flags = 0,
                      .tensor = {output->memory.data(), place, static_cast<i32>(info.rank), element_types[info.dtype],
                                 output->extents.data(), output->strides.data(), 0}};
  return &output.release()->exported;
}

}  // namespace

bool Exchange::take(const std::shared_ptr<const LoadedModel>& model, i64 function, std::span<const StateExtent> state,
                    DLManagedTensorVersioned* const* arguments, i64 count) {
  const AxleFunctionInfo& info = function_at(model->device().program, function);
  check_count(info, static_cast<const void*>(arguments), count, info.input_count + info.output_count, "arguments");
  const Place kernels = place_of(*model);
  const auto tensor_at = [&](i64 i) -> const Tensor& { return opened(arguments[i])->tensor; };
  tensors_.resize(count);
  i64 first = -1;
  for (i64 i = 0; i < count; ++i) {
    if (arguments[i] == nullptr && i < info.input_count) fail(AXLE_INVALID_ARGUMENT, {label_of(info, i), " is null"});
    if (arguments[i] == nullptr) continue;
    tensors_[i] = checked(*opened(arguments[i]), info, i, kernels);
    if (first < 0) first = i;
    if (is_host(tensor_at(i).place) != is_host(tensor_at(first).place)) {
      fail(AXLE_INVALID_ARGUMENT, {label_of(info, i), " is ", name_of(tensor_at(i).place), ", but ",
                                   label_of(info, first), " is ", name_of(tensor_at(first).place)});
    }
  }
  const bool on_host = first < 0 || is_host(tensor_at(first).place);
  // Extents are checked before they size any memory.
  inputs_.bind_inputs(info, tensors_.data(), info.input_count, state);

  outputs_.reserve(info.output_count);
  for (i64 i = 0; i < count; ++i) {
    if (arguments[i] == nullptr) {
      Versioned* output = allocate_output(info.arguments[i], inputs_, on_host ? Place{cpu, 0} : kernels, model);
      outputs_.emplace_back(closed(output));
      tensors_[i] = checked(*output, info, i, kernels);
    } else if (tensors_[i].data != nullptr && !is_dense(tensor_at(i))) {
      const Tensor& tensor = tensor_at(i);
      if (i >= info.input_count || !on_host) {
        fail(AXLE_INVALID_ARGUMENT,
             {label_of(info, i), " has the strides ", describe({{tensor.strides, tensor.strides + tensor.rank}, {}}),
              ", but must be dense and row-major; pass a contiguous tensor"});
      }
      tensors_[i].data = copies_.emplace_back(dense_copy(tensors_[i], tensor.strides, info.arguments[i].name)).data();
    }
  }
  return on_host;
}

void Exchange::hand_over(DLManagedTensorVersioned** arguments) {
  auto output = outputs_.begin();
  for (DLManagedTensorVersioned*& argument : std::span(arguments, tensors_.size())) {
    if (argument == nullptr) argument = (output++)->release();
  }
}

}  // namespace axle::runtime::dlpack

using namespace axle::runtime;
using dlpack::Unversioned;
using dlpack::Versioned;

void axle_dlpack_free(DLManagedTensorVersioned* tensor) { dlpack::call_deleter(dlpack::opened(tensor)); }

AxleStatus* axle_dlpack_add_version(DLManagedTensor* tensor, DLManagedTensorVersioned** result) {
  return guarded([&] {
    require(result, "result");
    *result = nullptr;
    require(tensor, "tensor");
    auto* given = reinterpret_cast<Unversioned*>(tensor);
    *result = dlpack::closed(new Versioned{dlpack::major_version, 0, given,
                                           dlpack::delete_wrapper<Versioned, Unversioned>, 0, given->tensor});
  });
}

AxleStatus* axle_dlpack_drop_version(DLManagedTensorVersioned* tensor, DLManagedTensor** result) {
  return guarded([&] {
    require(result, "result");
    *result = nullptr;
    require(tensor, "tensor");
    Versioned* given = dlpack::opened(tensor);
    if (given->major != dlpack::major_version) dlpack::fail_version(*given, "the tensor");
    if ((given->flags & dlpack::read_only) != 0) {
      fail(AXLE_INVALID_ARGUMENT, {"the tensor is read-only, which it could not say without its version"});
    }
    *result = reinterpret_cast<DLManagedTensor*>(
        new Unversioned{given->tensor, given, dlpack::delete_wrapper<Unversioned, Versioned>});
  });
}
