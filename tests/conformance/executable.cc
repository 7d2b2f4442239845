// Drives the compiler and the runtime for the conformance tests.
#include "tests/conformance/executable.h"
#include "runtime/cpu/machine.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <axle/axle.h>
#include <axle/tracing.h>

#include "tests/conformance/foreign.h"

namespace axle::conformance {
namespace {

absl::Status to_absl(const runtime::Status& status) {
  if (status.ok()) return absl::OkStatus();
  return {status.kind() == AXLE_UNSUPPORTED ? absl::StatusCode::kUnavailable : absl::StatusCode::kUnknown,
          status.message()};
}

absl::Status to_absl(AxleStatus* status) { return to_absl(runtime::Status(status)); }

// Keeps the extents that an AxleTensor points to.
class Descriptors {
 public:
  AxleTensor describe(const TensorType& type, const void* data) {
    std::vector<i64>& extents = extents_.emplace_back();
    for (const Dim& dim : type.dims) extents.push_back(dim.size());
    return {const_cast<void*>(data), static_cast<AxleDType>(type.dtype), std::ssize(extents), extents.data()};
  }

 private:
  std::deque<std::vector<i64>> extents_;
};

// An argument between guard bytes. Reading them into a result shows, since they are a NaN in every float type.
class Guarded {
 public:
  static constexpr std::byte poison{0xff};

  Guarded(const Array& array, bool is_input, i64 misalignment)
      : array_(&array), begin_(guard_ + misalignment * size_of(array.type.dtype)) {
    image_.resize(begin_ + array.bytes.size() + guard_, poison);
    if (is_input) {
      std::ranges::copy(array.bytes, image_.begin() + begin_);
    } else {
      // Not the poison, which would pass for an expected NaN or -1.
      std::fill_n(image_.begin() + begin_, array.bytes.size(), std::byte{0x5a});
    }
  }

  std::byte* image() { return image_.data(); }
  i64 image_size() const { return std::ssize(image_); }
  i64 begin() const { return begin_; }
  std::span<const std::byte> contents() const { return std::span(image_).subspan(begin_, array_->bytes.size()); }

  bool guards_are_intact() const {
    const auto is_poison = [](std::byte byte) { return byte == poison; };
    return std::all_of(image_.begin(), image_.begin() + begin_, is_poison) &&
           std::all_of(image_.end() - guard_, image_.end(), is_poison);
  }

 private:
#ifdef __SANITIZE_ADDRESS__
  // The sanitizer's own guards also show a stray read whose value is not used.
  static constexpr i64 guard_ = 0;
#else
  static constexpr i64 guard_ = AXLE_ALIGNMENT;
#endif

  const Array* array_;
  i64 begin_;
  std::vector<std::byte> image_;
};

bool same_bytes(std::span<const std::byte> a, std::span<const std::byte> b) {
  return a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0;
}

absl::Status same_bits(const std::vector<Array>& found, const std::vector<Array>& expected, const char* difference) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (same_bytes(found[i].bytes, expected[i].bytes)) continue;
    return absl::InternalError(absl::StrCat("the bits of output ", i, " depend on ", difference, ": ",
                                            matches(found[i], expected[i], [](i64) { return 0; }).message()));
  }
  return absl::OkStatus();
}

// Moves the arguments, guards included, to the device and back around a call.
absl::Status call_on_device(runtime::Session& session, i64 function, std::vector<AxleTensor> arguments,
                            std::vector<Guarded>& buffers) {
  std::vector<void*> memory(buffers.size());
  const absl::Cleanup release = [&] {
    for (void* data : memory) EXPECT_TRUE(data == nullptr || to_absl(axle_device_free(session.get(), data)).ok());
  };
  absl::Status status;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    status.Update(to_absl(axle_device_allocate(session.get(), buffers[i].image_size(), &memory[i])));
    if (!status.ok()) return status;
    status.Update(to_absl(axle_copy_to_device(session.get(), memory[i], buffers[i].image(), buffers[i].image_size())));
    arguments[i].data = static_cast<std::byte*>(memory[i]) + buffers[i].begin();
  }
  status.Update(to_absl(session.call(function, arguments)));
  status.Update(to_absl(session.sync()));
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    status.Update(to_absl(axle_copy_to_host(session.get(), buffers[i].image(), memory[i], buffers[i].image_size())));
  }
  return status;
}

absl::StatusOr<std::vector<Array>> allocate_outputs(const AxleProgram& program, runtime::Session& session, i64 function,
                                                    const std::vector<Array>& inputs) {
  Descriptors descriptors;
  std::vector<AxleTensor> tensors;
  tensors.reserve(inputs.size());
  for (const Array& input : inputs) tensors.push_back(descriptors.describe(input.type, nullptr));
  const AxleFunctionInfo& info = program.functions[function];
  std::vector<Array> outputs;
  for (i64 i = 0; i < info.output_count; ++i) {
    const AxleTensorInfo& output = info.arguments[info.input_count + i];
    std::vector<i64> extents(output.rank);
    absl::Status status = to_absl(
        axle_session_output_extents(session.get(), function, tensors.data(), std::ssize(tensors), i, extents.data()));
    if (!status.ok()) return status;
    TensorType type{static_cast<DType>(output.dtype), {}};
    for (i64 axis = 0; axis < output.rank; ++axis) type.dims.push_back({output.axes[axis].name, extents[axis]});
    outputs.emplace_back(type);
  }
  return outputs;
}

bool is_foreign(const Target& target) {
  return target.name == "aarch64" && ForeignSession::runner_command() != nullptr;
}

std::string probe(const Target& target) {
  if (is_foreign(target)) return "";
  if (target.target == AXLE_CUDA && !lower::cuda_toolkit_status().ok()) return lower::cuda_toolkit_status().ToString();
  for (const std::string& variant : target.cpu_variants) {
    if (std::ranges::count(lower::all_cpu_variants(), variant) == 0) return variant + " is of another architecture";
    if (target.name == "cpu_v3" && variant == runtime::runnable_variants().front()) return "here `cpu` is the same";
    // The probe below has no dot, so it would get a plainer variant.
    if (!std::ranges::contains(runtime::runnable_variants(), variant)) return "this CPU cannot run " + variant;
  }
  const auto module = trace_module([](Builder b) { b.output("y", -b.input("x", DType::f32, {{"i", 1}})); });
  const absl::Status status = module.ok() ? Executable::build(*module, target).status() : module.status();
  // Any other failure is a fault of ours, which the tests then show.
  return absl::IsUnavailable(status) ? std::string(status.message()) : "";
}

}  // namespace

const std::vector<Target>& targets() {
  static const std::vector<Target> all = [] {
    std::vector<Target> list = {{"reference", AXLE_REFERENCE, {}},    {"cpu", AXLE_CPU, {}},
                                {"cpu_v3", AXLE_CPU, {"x86-64-v3"}},  {"cpu_v2", AXLE_CPU, {"x86-64-v2"}},
                                {"emulated", AXLE_CUDA_EMULATED, {}}, {"cuda", AXLE_CUDA, {}}};
    if (ForeignSession::runner_command() != nullptr) list.push_back({"aarch64", AXLE_CPU, {"aarch64"}});
    return list;
  }();
  return all;
}

std::vector<Target> gpu_targets() {
  return {{"emulated", AXLE_CUDA_EMULATED, {}, DType::f32, "sm_80"},
          {"emulated_sm_90a", AXLE_CUDA_EMULATED, {}, DType::f32, AXLE_HOPPER_VARIANT},
          {"cuda", AXLE_CUDA, {}, DType::f32, "sm_80"},
          {"cuda_sm_90a", AXLE_CUDA, {}, DType::f32, AXLE_HOPPER_VARIANT}};
}

std::string why_unavailable(const Target& target) {
  static std::map<std::string, std::string> reasons;
  if (!reasons.contains(target.name)) reasons[target.name] = probe(target);
  return reasons[target.name];
}

absl::StatusOr<lower::Module> trace_module(const std::function<void(Builder)>& body) {
  const absl::StatusOr<graph::Graph> graph = trace("model", body);
  if (!graph.ok()) return graph.status();
  return lower::Module::from_graph(*graph);
}

absl::StatusOr<Executable> Executable::build(const lower::Module& module, const Target& target,
                                             const Weights& weights) {
  lower::Options options;
  options.verify_each = true;
  options.precision = target.precision;
  options.gpu_variant = target.gpu_variant;
  // Assembling takes longer than all the rest, so one program in four stands for them.
  static int emulated_programs = 0;
  if (target.target == AXLE_CUDA_EMULATED && emulated_programs++ % 4 == 0 && lower::cuda_toolkit_status().ok()) {
    options.target = AXLE_CUDA;
    if (const auto object = module.compile(options); !object.ok()) return object.status();
  }
  options.target = target.target;
  options.cpu_variants = target.cpu_variants;
  if (is_foreign(target)) {
    Executable executable;
    const auto session = ForeignSession::open(module, options, weights);
    if (!session.ok()) return session.status();
    executable.foreign_ = *session;
    executable.program_ = {std::make_shared<lower::Module>(module), &module.signature()};
    return executable;
  }
  const auto program = module.load(options);
  if (!program.ok()) return program.status();
  return open(*program, weights);
}

absl::StatusOr<Executable> Executable::open(std::shared_ptr<const AxleProgram> program, const Weights& weights,
                                            const AxleRanks* ranks) {
  Descriptors descriptors;
  std::vector<AxleNamedTensor> named;
  for (const auto& [name, array] : weights) {
    named.push_back({name.c_str(), descriptors.describe(array.type, array.bytes.data())});
  }
  AxleModelOptions model_options{};
  model_options.weights = named.data();
  model_options.weight_count = std::ssize(named);
  const auto model = runtime::Model::load(*program, model_options);
  if (!model.ok()) return to_absl(model.status());

  Executable executable;
  executable.program_ = std::move(program);
  for (const bool second : {false, true}) {
    AxleSessionOptions session_options{};
    session_options.threads = second ? 3 : 1;
    session_options.reverse_emulation = second ? 1 : 0;
    session_options.ranks = ranks;
    auto session = runtime::Session::create(*model, session_options);
    if (!session.ok()) return to_absl(session.status());
    executable.sessions_.push_back(*std::move(session));
  }
  return executable;
}

absl::StatusOr<std::vector<Array>> Executable::call(const std::vector<Array>& inputs, i64 function) {
  auto first = call_once(inputs, function, false);
  if (foreign_) return first;
  const auto second = call_once(inputs, function, true);
  if (first.status() != second.status()) {
    ADD_FAILURE() << "the first call gave " << first.status() << ", but the second " << second.status();
    return absl::InternalError("the two calls disagree");
  }
  if (!first.ok()) return first;
  if (absl::Status same = same_bits(*second, *first, "threads or alignment"); !same.ok()) return same;
  // A GPU runs a call as a graph, in which kernels overlap, only when it comes again.
  const auto is_read_only = [](const AxleTensorInfo& weight) { return weight.kind == AXLE_READ_ONLY; };
  if (program_->target == AXLE_CUDA &&
      std::ranges::all_of(std::span(program_->weights, program_->weight_count), is_read_only)) {
    const auto third = call_once(inputs, function, true);
    if (!third.ok()) return third.status();
    if (absl::Status same = same_bits(*third, *first, "running as a graph"); !same.ok()) return same;
  }
  return first;
}

absl::StatusOr<std::vector<Array>> Executable::call_once(const std::vector<Array>& inputs, i64 function,
                                                         bool on_device) {
  if (foreign_) return foreign_->call(inputs, function);
  auto outputs = allocate_outputs(*program_, sessions_[on_device ? 1 : 0], function, inputs);
  if (!outputs.ok()) return outputs;

  Descriptors descriptors;
  std::vector<Guarded> buffers;
  std::vector<AxleTensor> arguments;
  for (std::size_t i = 0; i < inputs.size() + outputs->size(); ++i) {
    const bool is_input = i < inputs.size();
    const Array& array = is_input ? inputs[i] : (*outputs)[i - inputs.size()];
    // Some arguments stay aligned, since a kernel must test each one.
    Guarded& buffer = buffers.emplace_back(array, is_input, on_device ? (i + array.size()) % 4 : 0);
    arguments.push_back(descriptors.describe(array.type, buffer.image() + buffer.begin()));
  }
  absl::Status status = on_device ? call_on_device(sessions_[1], function, arguments, buffers)
                                  : to_absl(sessions_[0].call_host(function, arguments));
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    EXPECT_TRUE(buffers[i].guards_are_intact()) << "the call wrote outside argument " << i;
    if (i < inputs.size()) {
      EXPECT_TRUE(same_bytes(buffers[i].contents(), inputs[i].bytes)) << "the call changed input " << i;
    } else {
      std::ranges::copy(buffers[i].contents(), (*outputs)[i - inputs.size()].bytes.begin());
    }
  }
  if (!status.ok()) return status;
  return outputs;
}

}  // namespace axle::conformance
