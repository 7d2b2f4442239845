// Hand-written programs, standing in for compiled objects.
#include "tests/runtime/programs.h"

#include <bit>
#include <cstdlib>
#include <fstream>

#include "runtime/cpu/machine.h"

namespace axle::runtime::test {
namespace {

constexpr std::array<f32, 9> table = {0, 1, 2, 3, 4, 5, 6, 7, 8};
constexpr std::array<f32, 3> offset = {100, 200, 300};

constexpr std::array<AxleAxisInfo, 2> table_axes = {{{"vocab", 3, -1}, {"next", 3, -1}}};
constexpr std::array<AxleAxisInfo, 3> row_axes = {{{"batch", 8, 0}, {"token", 64, 1}, {"next", 3, -1}}};
constexpr std::array<AxleTensorInfo, 2> weights = {
    {{"table", AXLE_F32, 2, table_axes.data(), nullptr, 0, AXLE_READ_ONLY, {}, 0},
     {"offset", AXLE_F32, 1, &table_axes[1], offset.data(), 0, AXLE_READ_ONLY, {}, 0}}};
constexpr std::array<AxleTensorInfo, 3> signature = {
    {{"ids", AXLE_I32, 2, row_axes.data(), nullptr, 0, AXLE_READ_ONLY, {}, 0},
     {"scale", AXLE_F32, 1, &row_axes[1], nullptr, 0, AXLE_READ_ONLY, {}, 0},
     {"rows", AXLE_F32, 3, row_axes.data(), nullptr, 0, AXLE_READ_ONLY, {}, 0}}};
constexpr AxleFunctionInfo forward = {"forward", 2, 1, signature.data(), 2, 0, nullptr, 0, nullptr};
constexpr AxleFunctionInfo nothing = {"forward", 0, 0, nullptr, 0, 0, nullptr, 0, nullptr};
constexpr std::array<AxleCheckInfo, 5> checks = {{{AXLE_CHECK_INDEX, "ids", "vocab", "lookup.cc:12"},
                                                  {AXLE_CHECK_INDEX, "", "token", "lookup.cc:13"},
                                                  {AXLE_CHECK_DIVISOR, "count", "", "lookup.cc:14"},
                                                  {AXLE_CHECK_DIVISOR, "", "", ""},
                                                  {AXLE_CHECK_NOT_EMPTY, "", "token", "lookup.cc:15"}}};

i64 word(const void* pointer) { return std::bit_cast<i64>(pointer); }

// Element `index` of the tensor at `address`, announced to the emulator if there is one.
template <class T>
T& at(AxleEmulatedThread* thread, i64 address, i64 index) {
  T* element = std::bit_cast<T*>(address) + index;
  if (thread != nullptr) thread->access(thread, element, sizeof(T));
  return *element;
}

// Both kernels take the number of tasks first.
void gather(const i64* arguments, i64 task, AxleEmulatedThread* thread) {
  const i32 id = at<i32>(thread, arguments[1], task);
  if (id < 0 || id >= 3) {
    auto& fault = at<AxleFault>(nullptr, arguments[4], 0);
    if (fault.check == 0) fault = {1, id, 3};
    return;
  }
  for (i64 j = 0; j < 3; ++j)
    at<f32>(thread, arguments[3], 3 * task + j) = at<f32>(thread, arguments[2], 3 * i64{id} + j);
}

void scale_rows(const i64* arguments, i64 task, AxleEmulatedThread* thread) {
  const f32 scale = at<f32>(thread, arguments[2], task % arguments[5]);
  for (i64 j = 0; j < 3; ++j) {
    at<f32>(thread, arguments[4], 3 * task + j) =
        at<f32>(thread, arguments[1], 3 * task + j) * scale + at<f32>(thread, arguments[3], j);
  }
}

template <auto body>
constexpr AxleKernel kernel_of(const char* name, i64 argument_count) {
  const auto run_tasks = [](const i64* arguments, i64 begin, i64 end) {
    for (i64 task = begin; task < end; ++task) body(arguments, task, nullptr);
  };
  const auto run_thread = [](const i64* arguments, AxleEmulatedThread* thread) {
    for (i64 task = thread->block; task < arguments[0] && thread->thread == 0; task += thread->block_count) {
      body(arguments, task, thread);
    }
  };
  return {name, argument_count, run_tasks, run_thread, 32, 0, 0, 0, 0};
}

constexpr std::array kernels = {kernel_of<gather>("gather", 5), kernel_of<scale_rows>("scale_rows", 6)};

i64 lookup_workspace(const i64* extents) { return extents[0] * extents[1] * 12; }

// With a context, it plays the reference target and does the work itself.
void run_lookup(AxleFrame* frame) {
  const i64 tasks = frame->extents[0] * frame->extents[1];
  const auto launch = [&](i64 kernel, const char* source, const i64* arguments) {
    const AxleLaunch description{kernel, tasks, 24 * tasks, 6 * tasks, source, arguments};
    if (frame->context == nullptr) return frame->launch(frame, &description);
    kernels[kernel].run_tasks(arguments, 0, tasks);
  };
  const std::array first = {tasks, word(frame->arguments[0]), word(frame->weights[0]), word(frame->workspace),
                            word(frame->fault)};
  launch(0, "lookup.cc:12", first.data());
  const std::array second = {tasks,
                             word(frame->workspace),
                             word(frame->arguments[1]),
                             word(frame->weights[1]),
                             word(frame->arguments[2]),
                             frame->extents[1]};
  launch(1, "lookup.cc:13", second.data());
}

const char* variant_name(AxleTarget target) {
  return target == AXLE_CPU ? runnable_variants().back().data() : target == AXLE_REFERENCE ? "reference" : "cuda";
}

struct LookupProgram {
  explicit LookupProgram(AxleTarget target)
      : entry{lookup_workspace, run_lookup, target == AXLE_REFERENCE ? this : nullptr},
        variant{variant_name(target), &entry, 2, kernels.data()},
        program{AXLE_ABI_VERSION, "lookup", target,   2, weights.data(), 1,      &forward, 5,
                checks.data(),    1,        &variant, 0, nullptr,        nullptr} {}

  AxleEntry entry;
  AxleVariant variant;
  AxleProgram program;
};

}  // namespace

const AxleProgram& lookup_program(AxleTarget target) {
  static const std::array programs = {LookupProgram(AXLE_CPU), LookupProgram(AXLE_CUDA),
                                      LookupProgram(AXLE_CUDA_EMULATED), LookupProgram(AXLE_REFERENCE)};
  return programs[target].program;
}

Model lookup_model(AxleTarget target) {
  const View<const f32, "vocab", "next"> view(table.data(), 3, 3);
  const AxleNamedTensor weight{"table", view.tensor()};
  AxleModelOptions options{};
  options.weights = &weight;
  options.weight_count = 1;
  return value_of(Model::load(lookup_program(target), options));
}

Lookup::Lookup(i64 batch, i64 token) : extents{batch, token, 3}, rows(batch * token * 3, -1) {
  for (i32 i = 0; i < batch * token; ++i) ids.push_back((i + 1) % 3);
  for (i64 i = 0; i < token; ++i) scale.push_back(static_cast<f32>(i + 1));
}

std::array<AxleTensor, 3> Lookup::arguments() {
  return {{{ids.data(), AXLE_I32, 2, extents.data()},
           {scale.data(), AXLE_F32, 1, &extents[1]},
           {rows.data(), AXLE_F32, 3, extents.data()}}};
}

std::vector<f32> Lookup::expected() const {
  std::vector<f32> result;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    for (int j = 0; j < 3; ++j) result.push_back(table[3 * ids[i] + j] * scale[i % scale.size()] + offset[j]);
  }
  return result;
}

Script::Script(AxleTarget target) {
  kernel.name = "script";
  kernel.argument_count = 1;
  kernel.run_tasks = [](const i64* arguments, i64 begin, i64 end) {
    std::bit_cast<const Script*>(arguments[0])->run_tasks(begin, end);
  };
  kernel.run_thread = [](const i64* arguments, AxleEmulatedThread* thread) {
    std::bit_cast<const Script*>(arguments[0])->run_thread(*thread);
  };
  kernel.threads = 64;
  const auto run = [](AxleFrame* frame) {
    const auto& script = *static_cast<const Script*>(frame->context);
    script.before_launch(*frame->fault);
    const i64 self = word(&script);
    const AxleLaunch launch{0, script.tasks, 0, script.operations, "script.cc:1", &self};
    frame->launch(frame, &launch);
  };
  entry_ = {[](const i64*) { return i64{0}; }, run, this};
  variant = {variant_name(target), &entry_, 1, &kernel};
  program = {AXLE_ABI_VERSION, "script", target,   0, nullptr, 1,      &nothing, 5,
             checks.data(),    1,        &variant, 0, nullptr, nullptr};
}

Session Script::session(const AxleSessionOptions& options) const {
  return value_of(Session::create(value_of(Model::load(program)), options));
}

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "axle-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  path = name;
}

TemporaryFolder::~TemporaryFolder() { std::filesystem::remove_all(path); }

std::string TemporaryFolder::write(const std::string& name, const std::string& contents) const {
  std::filesystem::create_directories((path / name).parent_path());
  std::ofstream(path / name, std::ios::binary) << contents;
  return path / name;
}

}  // namespace axle::runtime::test
