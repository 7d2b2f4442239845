// Loads and saves a model's weights.
#include "runtime/model.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "runtime/cpu/machine.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/cuda/cuda_device.h"
#include "runtime/cuda/emulated_driver.h"
#include "runtime/error.h"
#include "runtime/files/convert.h"
#include "runtime/files/safetensors.h"
#include "runtime/initial.h"
#include "runtime/panels.h"
#include "runtime/quantise.h"
#include "runtime/shape.h"

namespace axle::runtime {
namespace {

// A tensor that was given for a param.
struct Given {
  std::string label;
  std::string_view type_name;
  std::optional<DType> dtype;
  Shape shape;
  const std::byte* memory = nullptr;  // unless it is stored
  const StoredTensor* stored = nullptr;
  i64 first = 0;  // of the elements there
};

// The tensors of AxleModelOptions by name.
class GivenWeights {
 public:
  explicit GivenWeights(const AxleModelOptions& options) : path_(options.path), seed_(options.seed) {
    if (options.allow_missing_count > 0) require(options.allow_missing, "allow_missing");
    for (i64 i = 0; i < options.allow_missing_count; ++i) {
      require(options.allow_missing[i], "allow_missing");
      allowed_.emplace_back(options.allow_missing[i]);
    }
    if (path_ == nullptr && options.weight_count == 0) allowed_.emplace_back();
    if (options.weight_count < 0) fail(AXLE_INVALID_ARGUMENT, {"'weight_count' is ", options.weight_count});
    if (options.weight_count > 0) require(options.weights, "weights");
    for (const auto& [name, tensor] : std::span(options.weights, options.weight_count)) add_host(name, tensor);
    if (path_ != nullptr) stored_ = open_safetensors(path_);
    for (const auto& [name, tensor] : stored_) {
      tensors_.try_emplace(name, Given{tensor.label, tensor.type_name, tensor.dtype(), tensor.shape, nullptr, &tensor});
    }
  }

  bool has(const AxleTensorInfo& weight) const { return tensors_.contains(weight.name); }

  bool may_be_missing(const AxleTensorInfo& weight) const {
    return std::ranges::any_of(allowed_, [&](const std::string& scope) {
      return scope.empty() || join({weight.name, "."}).starts_with(scope + ".");
    });
  }

  bool uses_initialiser(const AxleTensorInfo& weight) const {
    if (weight.initial.kind == AXLE_INITIAL_SEED && seed_ != 0) return true;
    return !has(weight) && weight.initial.kind != AXLE_INITIAL_NONE &&
           (weight.kind == AXLE_STATE || may_be_missing(weight));
  }

  std::uint64_t seed() const { return seed_; }
  const std::string& label_of(const std::string& name) const { return tensors_.at(name).label; }

  const Given& find(const AxleTensorInfo& param) const {
    if (const auto found = tensors_.find(param.name); found != tensors_.end()) return found->second;
    const std::string reason = path_ != nullptr   ? join({"'", path_, "' has no tensor of that name"})
                               : tensors_.empty() ? "no weights were given"
                                                  : "the given weights have no tensor of that name";
    fail(AXLE_MISSING_WEIGHT,
         {"param '", param.name, "' is ", name_of(dtype_in(param)), " ", describe(shape_of(param)), ", but ", reason,
          suggestion(param.name),
          param.initial.kind == AXLE_INITIAL_NONE ? "" : "; to use its initialiser, allow it to be missing"});
  }

  std::set<std::string> names() const {
    std::set<std::string> names;
    for (const auto& [name, tensor] : tensors_) names.insert(name);
    return names;
  }

 private:
  void add_host(const char* name, const AxleTensor& tensor) {
    require(name, "name");
    check_description(tensor, "weight", name);
    const auto dtype = static_cast<DType>(tensor.dtype);
    const Given given{join({"weight '", name, "'"}),
                      name_of(dtype),
                      dtype,
                      {{tensor.extents, tensor.extents + tensor.rank}, {}},
                      static_cast<const std::byte*>(tensor.data)};
    if (checked_bytes(given.shape.extents, size_of(dtype), given.label) > 0 && tensor.data == nullptr) {
      fail(AXLE_INVALID_ARGUMENT, {given.label, " has null data"});
    }
    if (!tensors_.emplace(name, given).second) fail(AXLE_INVALID_ARGUMENT, {given.label, " is given twice"});
  }

  // Checkpoints of one architecture often differ by an outer scope, such as "transformer.".
  std::string suggestion(const std::string& wanted) const {
    for (const auto& [name, tensor] : tensors_) {
      if (name.ends_with("." + wanted) || wanted.ends_with("." + name)) return join({"; there is '", name, "'"});
    }
    return "";
  }

  const char* path_;
  std::uint64_t seed_;
  std::vector<std::string> allowed_;
  StoredTensors stored_;
  std::map<std::string, Given> tensors_;
};

// Returns the order in which the given axes make the param's.
std::vector<int> check_fit(const Given& given, const AxleTensorInfo& param) {
  const DType dtype = dtype_in(param);
  const char* but = param.kind == AXLE_STATE ? ", but the state is " : ", but the param is ";
  if (given.dtype != dtype && !(given.dtype && is_float(*given.dtype) && is_float(dtype))) {
    fail(AXLE_DTYPE_MISMATCH, {given.label, " is ", given.type_name, but, name_of(dtype)});
  }
  const Shape expected = shape_of(param);
  const auto order = axis_order(given.shape, expected.axes);
  if (!order || permuted(given.shape.extents, *order) != expected.extents) {
    fail(AXLE_SHAPE_MISMATCH, {given.label, " is ", describe(given.shape), but, describe(expected)});
  }
  return *order;
}

// Stores the given elements as `dtype`, in the order that they have.
void copy_elements(const Given& given, DType dtype, std::byte* out) {
  const DType from = given.dtype.value_or(dtype);
  const i64 count = checked_bytes(given.shape.extents, 1, given.label);
  if (given.stored == nullptr) {
    convert_elements(from, given.memory + given.first * size_of(from), dtype, out, count, given.label);
  } else if (from == dtype) {
    given.stored->read(given.first, count, out);
  } else {
    constexpr i64 piece = 1 << 15;  // stays in cache between reading and converting
    std::vector<std::byte> staged(std::min(piece, count) * size_of(from));
    for (i64 done = 0; done < count; done += piece) {
      const i64 length = std::min(piece, count - done);
      given.stored->read(given.first + done, length, staged.data());
      convert_elements(from, staged.data(), dtype, out + done * size_of(dtype), length, given.label);
    }
  }
}

void load_row_major(const Given& given, const AxleTensorInfo& param, std::byte* out) {
  const std::vector<int> order = check_fit(given, param);
  if (std::ranges::is_sorted(order)) return copy_elements(given, dtype_in(param), out);
  const Buffer staged = allocate_host(bytes_of(param));
  copy_elements(given, dtype_in(param), staged.data());
  transpose(staged.data(), given.shape.extents, order, size_of(dtype_in(param)), out);
}

// Lays out, as the param lies in memory, what `fill` writes in row-major order.
void lay_out(const AxleTensorInfo& param, std::byte* out, const std::function<void(std::byte*)>& fill) {
  if (param.paneled == 0) return fill(out);
  const Buffer staged = allocate_host(bytes_of(param));
  fill(staged.data());
  pack_panels(param, staged.data(), out);
}

void load_param(const GivenWeights& given, const AxleTensorInfo& param, std::byte* out) {
  lay_out(param, out, [&](std::byte* row_major) {
    if (given.uses_initialiser(param)) return initialise(param, given.seed(), row_major);
    load_row_major(given.find(param), param, row_major);
  });
}

// Some rows along the first axis, which both in the file and in memory lie as a smaller tensor would.
void load_slab(Given given, AxleTensorInfo param, i64 first_row, i64 rows, std::byte* out) {
  const i64 row_bytes = bytes_of(param) / param.axes[0].size;
  std::vector<AxleAxisInfo> axes(param.axes, param.axes + param.rank);
  given.shape.extents[0] = axes[0].size = rows;
  given.first = first_row * row_bytes / size_of(dtype_in(param));
  param.axes = axes.data();
  lay_out(param, out + first_row * row_bytes, [&](std::byte* slab) { copy_elements(given, dtype_in(param), slab); });
}

// Where it can, it cuts a param into slabs that stay in cache between reading and packing, and that threads can share.
void add_loading_jobs(const GivenWeights& given, const AxleTensorInfo& param, std::byte* out,
                      std::vector<std::function<void()>>& jobs) {
  constexpr i64 slab_bytes = 256 << 10;
  if (bytes_of(param) <= slab_bytes || param.paneled > 1 || given.uses_initialiser(param) ||
      !std::ranges::is_sorted(check_fit(given.find(param), param))) {
    jobs.emplace_back([&, out] { load_param(given, param, out); });
    return;
  }
  const i64 rows = param.axes[0].size;
  const i64 step = round_up(1 + slab_bytes / (bytes_of(param) / rows), AXLE_PANEL);
  for (i64 row = 0; row < rows; row += step) {
    const i64 count = std::min(step, rows - row);
    jobs.emplace_back([&, row, count, out] { load_slab(given.find(param), param, row, count, out); });
  }
}

// A quantised param as it would be declared, if floats are given for it or come from its initialiser.
std::optional<AxleTensorInfo> as_floats(const GivenWeights& given, AxleTensorInfo param) {
  if (part_count(param) == 1 || (!given.uses_initialiser(param) && given.find(param).dtype == DType::i8))
    return std::nullopt;
  param.dtype = AXLE_F32;
  param.paneled = param.flags = 0;
  return param;
}

// `parts` starts at the matrix, and `out` has a place for each.
void load_quantised(const GivenWeights& given, const AxleTensorInfo* parts, std::vector<std::byte*> out) {
  if (const std::optional<AxleTensorInfo> floats = as_floats(given, parts[0])) {
    const Buffer values = allocate_host(bytes_of(*floats));
    load_param(given, *floats, values.data());
    return lay_out(parts[0], out[0], [&](std::byte* levels) {
      out[0] = levels;
      quantise(parts, reinterpret_cast<float*>(values.data()), out);
    });
  }
  // What others quantised has only scales.
  const bool is_plain = out.size() > 2 && !given.has(parts[2]) && !given.has(parts[3]);
  for (std::size_t i = 0; i < out.size(); ++i) {
    if (i < 2 || !is_plain) {
      load_param(given, parts[i], out[i]);
    } else {
      std::fill_n(reinterpret_cast<float*>(out[i]), bytes_of(parts[i]) / sizeof(float), i == 2 ? 1 : 0);
    }
  }
}

// Given state may be shorter than its bounds. `extents` are as in AXLE_STATE_EXTENTS, and learn from it.
void load_state(const Given& given, const AxleTensorInfo& state, std::span<i64> extents, std::byte* out) {
  std::vector<AxleAxisInfo> axes(state.axes, state.axes + state.rank);
  const Shape bounds = shape_of(state);
  const auto order = axis_order(given.shape, bounds.axes);
  for (std::size_t i = 0; order && i < axes.size(); ++i) {
    if (axes[i].dynamic < 0) continue;
    i64& known = extents[axes[i].dynamic];
    axes[i].size = known > 0 ? known - 1 : std::min(axes[i].size, given.shape.extents[(*order)[i]]);
    // A session saves an extent that nothing has set as 0.
    if (axes[i].size > 0) known = 1 + axes[i].size;
  }
  AxleTensorInfo dense = state;
  dense.axes = axes.data();
  const Buffer staged = allocate_host(bytes_of(dense));
  load_row_major(given, dense, staged.data());
  std::fill_n(out, bytes_of(state), std::byte{0});
  copy_corner(staged.data(), shape_of(dense).extents, out, bounds.extents, size_of(dtype_in(state)));
}

// Where trace/optim.cc keeps an optimiser's state.
bool is_in_optimiser(std::string_view name) { return name.starts_with("optim."); }

// Whether some run of the name's dotted parts, short of the last, is one of `scopes`.
bool has_scope_among(std::string_view name, const std::set<std::string_view>& scopes) {
  for (; name.find('.') != std::string_view::npos; name.remove_prefix(name.find('.') + 1)) {
    for (std::size_t end = name.find('.'); end != std::string_view::npos; end = name.find('.', end + 1)) {
      if (scopes.contains(name.substr(0, end))) return true;
    }
  }
  return false;
}

// A given tensor that is an optimiser's state, or empty. Under another name, state gives itself away by ending as
// ours does, such as `exp_avg`, or by continuing the name of a trained param.
std::string find_optimiser_state(std::span<const AxleTensorInfo> weights, const GivenWeights& given,
                                 const std::set<std::string>& unused) {
  std::set<std::string> endings;
  std::set<std::string_view> params;
  for (const AxleTensorInfo& weight : weights) {
    const std::string name = weight.name;
    if (weight.kind == AXLE_UPDATED_PARAM) params.insert(weight.name);
    if (weight.kind != AXLE_STATE || !is_in_optimiser(name)) continue;
    if (given.has(weight)) return name;
    endings.insert(name.substr(name.rfind('.')));
  }
  const auto found = std::ranges::find_if(unused, [&](const std::string& name) {
    const std::string path = "." + name;
    return is_in_optimiser(name) || endings.contains(path.substr(path.rfind('.'))) || has_scope_among(name, params);
  });
  return found == unused.end() ? "" : *found;
}

// Weights with some of an optimiser's state resume a run, and state that started afresh would spoil it unseen.
void check_resumes_whole(std::span<const AxleTensorInfo> weights, const GivenWeights& given,
                         const std::set<std::string>& unused) {
  const auto trains = [](const AxleTensorInfo& weight) {
    return weight.kind == AXLE_STATE && is_in_optimiser(weight.name);
  };
  const auto missing = std::ranges::find_if(weights, [&](const AxleTensorInfo& weight) {
    return weight.kind == AXLE_STATE && !given.has(weight) && !given.may_be_missing(weight);
  });
  if (missing == weights.end() || std::ranges::none_of(weights, trains)) return;
  if (const std::string evidence = find_optimiser_state(weights, given, unused); !evidence.empty()) {
    fail(AXLE_MISSING_WEIGHT,
         {given.label_of(evidence), " belongs to a training run, but the state '", missing->name,
          "' is missing; give all of the state, or allow it or its scope to be missing, and it starts afresh"});
  }
}

std::vector<Buffer> load_initial_values(const AxleProgram& program, const GivenWeights& given) {
  std::vector<Buffer> values(program.weight_count);
  std::vector<i64> extents(program.function_count > 0 ? program.functions[0].state_extent_count : 0);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const AxleTensorInfo& weight = program.weights[i];
    const bool is_like_param = weight.kind == AXLE_UPDATED_PARAM || given.uses_initialiser(weight);
    if (weight.kind == AXLE_READ_ONLY || (weight.kind == AXLE_STATE && !is_like_param && !given.has(weight))) continue;
    values[i] = allocate_host(bytes_of(weight));
    if (is_like_param) {
      load_param(given, weight, values[i].data());
    } else if (weight.kind == AXLE_STATE) {
      load_state(given.find(weight), weight, extents, values[i].data());
    }
    // It follows all the state.
    if (weight.kind == AXLE_STATE_EXTENTS) std::ranges::copy(std::as_bytes(std::span(extents)), values[i].data());
  }
  return values;
}

std::unique_ptr<Device> make_device(const AxleProgram& program, const AxleModelOptions& options) {
  if (program.variant_count == 0) fail(AXLE_INVALID_ARGUMENT, {"model '", program.name, "' has no code"});
  if (program.target == AXLE_CPU || program.target == AXLE_REFERENCE) return make_cpu_device(program);
  if (program.target == AXLE_CUDA_EMULATED) return cuda::make_device(program, cuda::emulated_driver(), 0);
  return cuda::make_device(program, cuda::system_driver(), options.cuda_device);
}

}  // namespace

LoadedModel::LoadedModel(const AxleProgram& program, const AxleModelOptions& options)
    : device_(make_device(program, options)), cuda_device_(options.cuda_device) {
  const GivenWeights given(options);
  const std::span weights(program.weights, program.weight_count);
  std::set<std::string> unused = given.names();
  i64 size = 0;
  // Every mistake that headers show is reported before any data is read.
  for (const AxleTensorInfo& weight : weights) {
    offsets_.push_back(round_up(size, AXLE_ALIGNMENT));
    if (weight.kind == AXLE_READ_ONLY)
      size = offsets_.back() + (weight.paneled == 0 ? bytes_of(weight) : packed_bytes(weight));
    if (weight.data != nullptr || weight.kind == AXLE_STATE_EXTENTS) continue;
    if (weight.kind != AXLE_STATE && (weight.flags & AXLE_DERIVED) == 0 && !given.uses_initialiser(weight))
      check_fit(given.find(weight), as_floats(given, weight).value_or(weight));
    unused.erase(weight.name);
  }
  check_resumes_whole(weights, given, unused);
  unused_.assign(unused.begin(), unused.end());
  initial_ = load_initial_values(program, given);

  Buffer host = allocate_host(size);
  std::vector<std::function<void()>> jobs;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (weights[i].kind != AXLE_READ_ONLY || (weights[i].flags & AXLE_DERIVED) != 0) continue;
    std::byte* out = host.data() + offsets_[i];
    if (part_count(weights[i]) > 1) {
      std::vector<std::byte*> places;
      for (const i64 offset : std::span(offsets_).subspan(i, part_count(weights[i])))
        places.push_back(host.data() + offset);
      jobs.emplace_back([&given, parts = &weights[i], places] { load_quantised(given, parts, places); });
    } else if (weights[i].data == nullptr) {
      add_loading_jobs(given, weights[i], out, jobs);
    } else {
      std::copy_n(static_cast<const std::byte*>(weights[i].data), bytes_of(weights[i]), out);
    }
  }
  constexpr i64 worth_threads = 16 << 20;
  const i64 threads = thread_count(options.threads);
  ThreadPool(size < worth_threads ? 1 : threads, {}).run(jobs, size);
  memory_ = device_->upload(std::move(host));
  for (const i64 offset : offsets_) weights_.push_back(memory_.data() + offset);
}

void LoadedModel::save(const std::string& path, std::vector<TensorToSave> tensors) const {
  const Buffer host = device_->download(memory_);
  std::vector<Buffer> unpacked;
  for (std::size_t i = 0; i < offsets_.size(); ++i) {
    const AxleTensorInfo& weight = device_->program.weights[i];
    if (weight.data != nullptr || weight.kind != AXLE_READ_ONLY) continue;
    const std::byte* data = host.data() + offsets_[i];
    if (weight.paneled != 0) {
      unpack_panels(weight, data, unpacked.emplace_back(allocate_host(bytes_of(weight))).data());
      data = unpacked.back().data();
    }
    tensors.push_back({weight.name, dtype_in(weight), shape_of(weight), std::span(data, bytes_of(weight))});
  }
  save_safetensors(path, tensors);
}

}  // namespace axle::runtime

AxleStatus* axle_model_load(const AxleProgram* program, const AxleModelOptions* options, AxleModel** model) {
  using namespace axle::runtime;
  return guarded([&] {
    require(model, "model");
    *model = nullptr;
    check_program(program);
    *model = new AxleModel{std::make_shared<LoadedModel>(*program, options == nullptr ? AxleModelOptions{} : *options)};
  });
}

void axle_model_destroy(AxleModel* model) { delete model; }

const char* axle_model_variant(const AxleModel* model) {
  return model == nullptr ? "" : model->loaded->device().variant.name;
}

const char* axle_model_unused_weight(const AxleModel* model, int64_t index) {
  if (model == nullptr || index < 0 || index >= std::ssize(model->loaded->unused_weights())) return nullptr;
  return model->loaded->unused_weights()[index].c_str();
}
