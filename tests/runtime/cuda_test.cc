// The CUDA host code, on the emulated driver.
#include <cstring>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "runtime/cuda/cuda_device.h"
#include "runtime/cuda/emulated_driver.h"
#include "runtime/error.h"
#include "tests/runtime/programs.h"

namespace axle::runtime::test {
namespace {

using cuda::Code;
using cuda::Driver;
using testing::ElementsAre;
using testing::StartsWith;

const Driver plain_driver = cuda::emulated_driver();
std::string driver_log;

// Adds `letter` to the log at each call of one driver function.
template <auto function, char letter>
void watch() {
  cuda::emulated_driver().*function = [](auto... arguments) {
    driver_log += letter;
    return (plain_driver.*function)(arguments...);
  };
}

class CudaTest : public testing::Test {
 protected:
  CudaTest() {
    watch<&Driver::launch, 'k'>();
    watch<&Driver::graph_instantiate, 'I'>();
    watch<&Driver::graph_exec_set_kernel, 'p'>();
    watch<&Driver::graph_launch, 'G'>();
    driver_log.clear();
    driver.stream_create(&stream, 0);
  }

  ~CudaTest() override {
    for (cuda::GraphExec* graph : graphs) driver.graph_exec_destroy(graph);
    sessions.clear();
    driver.stream_destroy(stream);
    driver = plain_driver;
  }

  Session& session() {
    if (sessions.empty())
      sessions.push_back(value_of(Session::create(lookup_model(AXLE_CUDA_EMULATED), {0, {}, stream, 0, nullptr})));
    return sessions[0];
  }

  void* on_device(const auto& values) {
    void* memory = nullptr;
    const i64 bytes = std::span(values).size_bytes();
    EXPECT_EQ(text(axle_device_allocate(session().get(), bytes, &memory)), "OK");
    EXPECT_EQ(text(axle_copy_to_device(session().get(), memory, values.data(), bytes)), "OK");
    return memory;
  }

  std::array<AxleTensor, 3> upload(Lookup& data) {
    auto arguments = data.arguments();
    arguments[0].data = on_device(data.ids);
    arguments[1].data = on_device(data.scale);
    arguments[2].data = on_device(data.rows);
    return arguments;
  }

  std::vector<f32> download(const AxleTensor& rows) {
    std::vector<f32> values(rows.extents[0] * rows.extents[1] * 3);
    EXPECT_EQ(text(axle_copy_to_host(session().get(), values.data(), rows.data, std::span(values).size_bytes())), "OK");
    return values;
  }

  // What the driver was asked to do.
  std::string call(std::span<const AxleTensor> arguments) {
    driver_log.clear();
    EXPECT_EQ(text(session().call(0, arguments)), "OK");
    return driver_log;
  }

  cuda::GraphExec* end_capture() {
    cuda::Graph* graph = nullptr;
    if (cuda::end_emulated_capture(stream, &graph) != cuda::success) throw std::runtime_error("the capture broke");
    driver.graph_instantiate(&graphs.emplace_back(), graph, 0);
    driver.graph_destroy(graph);
    return graphs.back();
  }

  void launch(cuda::GraphExec* graph) {
    cuda::Context* context = nullptr;
    driver.context_push(context);
    EXPECT_EQ(driver.graph_launch(graph, stream), cuda::success);
    driver.context_pop(&context);
  }

  std::string opening(const AxleProgram& program, i64 ordinal = 0) {
    return text(guarded([&] { cuda::make_device(program, driver, ordinal); }));
  }

  Driver& driver = cuda::emulated_driver();
  cuda::Stream* stream = nullptr;
  std::vector<Session> sessions;
  std::vector<cuda::GraphExec*> graphs;
};

TEST_F(CudaTest, ReplaysAGraphAndPatchesOnlyWhatChanged) {
  Lookup data(2, 5);
  auto arguments = upload(data);
  EXPECT_EQ(call(arguments), "kk");
  EXPECT_EQ(call(arguments), "IG");
  EXPECT_EQ(call(arguments), "G");
  arguments[2].data = on_device(data.rows);
  EXPECT_EQ(call(arguments), "pG");
  EXPECT_EQ(download(arguments[2]), data.expected());

  Lookup larger(8, 33);
  const auto larger_arguments = upload(larger);
  EXPECT_EQ(call(larger_arguments), "ppG");
  EXPECT_EQ(call(larger_arguments), "G");
  EXPECT_EQ(download(larger_arguments[2]), larger.expected());

  Lookup empty(0, 5);
  EXPECT_EQ(call(upload(empty)), "");
  cuda::Context* context = nullptr;
  EXPECT_EQ(driver.context_pop(&context), cuda::invalid_context);
}

TEST_F(CudaTest, LaunchesASingleKernelPlainlyWithinTheGridLimit) {
  driver.launch = [](cuda::Function*, unsigned grid, auto...) {
    driver_log += std::to_string(grid) + " ";
    return cuda::success;
  };
  Script script(AXLE_CUDA_EMULATED);
  Session single = script.session();
  for (const i64 tasks : {i64{70'000}, i64{70'000}, i64{1} << 40}) {
    script.tasks = tasks;
    ASSERT_EQ(text(single.call(0, {})), "OK");
  }
  EXPECT_EQ(driver_log, "70000 70000 2147483647 ");
}

TEST_F(CudaTest, KeepsAFailedCheckUntilSync) {
  Lookup good(2, 5);
  Lookup bad(2, 5);
  bad.ids[3] = -1;
  const auto bad_arguments = upload(bad);
  call(bad_arguments);
  call(upload(good));
  EXPECT_EQ(text(session().sync()), "IndexOutOfRange: 'ids' holds -1, but axis 'vocab' has extent 3 (lookup.cc:12)");
  EXPECT_EQ(text(session().sync()), "OK");
  call(bad_arguments);
  ASSERT_EQ(text(session().reset()), "OK");
  EXPECT_EQ(text(session().sync()), "OK");
}

TEST_F(CudaTest, CapturedGraphsSurviveTheWorkspaceGrowing) {
  std::array data = {Lookup(1, 2), Lookup(2, 5), Lookup(4, 20), Lookup(8, 64)};
  const std::array arguments = {upload(data[0]), upload(data[1]), upload(data[2]), upload(data[3])};
  call(arguments[0]);
  cuda::begin_emulated_capture(stream);
  EXPECT_EQ(call(arguments[1]), "kk");
  EXPECT_EQ(call(arguments[2]), "kk");
  cuda::GraphExec* graph = end_capture();
  EXPECT_EQ(download(arguments[1][2]), data[1].rows);

  call(arguments[3]);
  launch(graph);
  ASSERT_EQ(text(session().sync()), "OK");
  for (std::size_t i = 0; i < data.size(); ++i) EXPECT_EQ(download(arguments[i][2]), data[i].expected());
}

TEST_F(CudaTest, RefusesToWaitDuringACaptureWithoutBreakingIt) {
  Lookup data(2, 5);
  const auto arguments = upload(data);
  const std::string refusal = "InvalidArgument: this waits for the session's stream, which is being captured";
  cuda::begin_emulated_capture(stream);
  call(arguments);
  EXPECT_EQ(text(session().sync()), refusal);
  EXPECT_EQ(text(session().call_host(0, data.arguments())), refusal);
  EXPECT_EQ(text(session().copy()), "OK");
  ASSERT_EQ(text(session().set_profiling(true)), "OK");
  EXPECT_EQ(text(session().call(0, arguments)), refusal);
  launch(end_capture());
  EXPECT_EQ(download(arguments[2]), data.expected());
}

TEST_F(CudaTest, ADeviceFaultEndsTheSession) {
  Lookup data(2, 5);
  auto arguments = upload(data);
  arguments[1].data = data.scale.data();
  call(arguments);
  EXPECT_EQ(text(session().sync()),
            "DeviceFault: in block 0 of kernel 'scale_rows', thread 0 accesses 4 bytes outside every device allocation "
            "(CUDA error 700)");
  EXPECT_EQ(text(session().reset()), "DeviceFault: an earlier device fault ended this session");
  sessions.clear();
  EXPECT_EQ(text(session().call_host(0, data.arguments())), "OK");
}

TEST_F(CudaTest, SaysWhichDriverItNeeds) {
  const std::string needed = "Unsupported: the cuda target needs an NVIDIA driver for CUDA 12.0 or later, but found ";
  const auto resolving = [](cuda::GetVersion version) {
    const auto lookup = [](const char* symbol, void** address, int, std::uint64_t, int*) {
      *address = std::strcmp(symbol, "cuGraphLaunch") == 0 ? nullptr : &driver_log;
      return cuda::success;
    };
    return text(guarded([&] { cuda::resolve_driver(version, lookup); }));
  };
  EXPECT_THAT(text(guarded([] { cuda::open_driver("libaxle-absent.so"); })),
              StartsWith(needed + "none (libaxle-absent.so"));
  EXPECT_EQ(resolving([](int*) { return 34; }), needed + "only a stub library");
  EXPECT_EQ(resolving([](int* version) { return *version = 11080, cuda::success; }), needed + "one for CUDA 11.8");
  EXPECT_EQ(resolving([](int* version) { return *version = 12040, cuda::success; }),
            needed + "one without cuGraphLaunch");
}

int capability = 0;

Code report_capability(int* value, int attribute, int /*device*/) {
  *value = attribute == cuda::attribute_capability_major ? capability / 10 : capability % 10;
  return cuda::success;
}

TEST_F(CudaTest, SaysWhichGpuItNeeds) {
  const AxleProgram& program = lookup_program(AXLE_CUDA);
  EXPECT_EQ(opening(program, 1), "InvalidArgument: the model needs CUDA device 1, but found 1 device");
  driver.device_attribute = report_capability;
  capability = 75;
  EXPECT_EQ(opening(program), "Unsupported: the model needs a GPU of at least sm_80, but found sm_75 as CUDA device 0");
  driver.init = [](unsigned) { return cuda::no_device; };
  EXPECT_EQ(opening(program), "Unsupported: the model needs CUDA device 0, but found 0 devices");
}

TEST_F(CudaTest, LoadsACubinOrElseThePtx) {
  AxleProgram program = lookup_program(AXLE_CUDA);
  std::array<AxleImage, 3> images = {{{80, 0, "sm80", 4}, {90, 0, "sm90", 4}, {80, 1, "ptx", 4}}};
  program.images = images.data();
  program.image_count = 3;
  driver.device_attribute = report_capability;
  driver.module_load = [](cuda::Module** module, const void* data) {
    driver_log += static_cast<const char*>(data);
    const cuda::EmulatedImage image{lookup_program(AXLE_CUDA).variants, false};
    return driver_log == "refused" ? cuda::invalid_value : plain_driver.module_load(module, &image);
  };
  const auto tried = [&](int gpu) {
    driver_log.clear();
    capability = gpu;
    EXPECT_EQ(opening(program), "OK");
    return driver_log;
  };
  EXPECT_THAT((std::array{tried(80), tried(89), tried(90), tried(120)}), ElementsAre("sm80", "sm80", "sm90", "ptx"));
  images[1].data = "refused";
  EXPECT_EQ(tried(90), "refusedptx");

  // A variant for sm_90a has that image to itself.
  std::array variants = {program.variants[0], program.variants[0]};
  variants[0].name = AXLE_HOPPER_VARIANT;
  AxleProgram both = program;
  both.variants = variants.data();
  both.variant_count = 2;
  const auto chosen = [&](int gpu) {
    driver_log.clear();
    capability = gpu;
    const std::string name = cuda::make_device(both, driver, 0)->variant.name;
    return name + " " + driver_log;
  };
  EXPECT_EQ(chosen(90), "cuda refusedptx");
  images[1].data = "sm90";
  EXPECT_THAT((std::array{chosen(80), chosen(120), chosen(90)}), ElementsAre("cuda sm80", "cuda ptx", "sm_90a sm90"));

  program.image_count = 1;
  EXPECT_EQ(opening(program), "Unsupported: model 'lookup' has code for [sm_80], but found a GPU of sm_90");
}

}  // namespace
}  // namespace axle::runtime::test
