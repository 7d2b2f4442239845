// axle bench: the time of a call, where it goes, and how near that is to what the machine allows.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <map>

#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>

#include "tools/command/call.h"
#include "tools/command/ceilings.h"
#include "tools/command/commands.h"
#include "tools/command/failure.h"
#include "tools/command/model.h"
#include "tools/command/random_data.h"
#include "tools/command/ranks.h"
#include "tools/command/signature.h"

namespace axle::command {
namespace {

using Clock = std::chrono::steady_clock;
using Json = nlohmann::ordered_json;

// A call, with its arguments where the kernels run.
struct Workload {
  const Ranks& ranks;
  runtime::Session session;
  std::string variant;
  i64 function;
  std::vector<runtime::HostTensor> host_arguments;
  std::vector<AxleTensor> arguments;
  // Whether each call starts from the state at loading. Otherwise a cache would grow, or run out of room.
  bool restarts;

  void prepare() {
    if (restarts) require(session.reset());
  }

  runtime::Status call() {
    const runtime::Status status = session.call(function, arguments);
    return status.ok() ? session.sync() : status;
  }
};

// Whether state says where something is read or written.
bool has_cursor(const AxleProgram& program) {
  return std::ranges::any_of(span_of(program.checks, program.check_count), [&](const AxleCheckInfo& check) {
    return std::ranges::any_of(named_weights_of(program), [&](const AxleTensorInfo& weight) {
      return weight.kind == AXLE_STATE && std::string_view(weight.name) == check.argument;
    });
  });
}

Workload make_workload(const AxleProgram& program, const Flags& flags, const Ranks& ranks,
                       const runtime::HostTensors& given, bool spread_indices) {
  const i64 function = choose_function(program, flags);
  const AxleFunctionInfo& info = program.functions[function];
  RandomData random(program, flags.seed, spread_indices);
  std::vector<runtime::HostTensor> host = order_inputs(info, random.complete_inputs(info, given));
  ranks.share_out(function, host);
  const runtime::Model model =
      load_model(program, flags, flags.weights.empty() ? random.make_params() : runtime::HostTensors(), ranks.get());
  runtime::Session session = open_session(model, flags, ranks.get());
  renew_outputs(program, function, session, host);
  std::vector<AxleTensor> arguments = views_of(host);
  for (std::size_t i = 0; i < host.size(); ++i) {
    const i64 bytes = std::ssize(host[i].data);
    require(runtime::Status(axle_device_allocate(session.get(), bytes, &arguments[i].data)));
    require(runtime::Status(axle_copy_to_device(session.get(), arguments[i].data, host[i].data.data(), bytes)));
  }
  return {ranks,
          std::move(session),
          axle_model_variant(model.get()),
          function,
          std::move(host),
          std::move(arguments),
          info.state_extent_count > 0 || has_cursor(program)};
}

// The check table does not say how an index is computed from an input, so random ones can fail where zeros pass.
Workload working_workload(const AxleProgram& program, const Flags& flags, const Ranks& ranks) {
  const runtime::HostTensors given = read_inputs(program.functions[choose_function(program, flags)], flags);
  runtime::Status status;
  for (const bool spread_indices : {true, false}) {
    Workload workload = make_workload(program, flags, ranks, given, spread_indices);
    status = workload.call();
    if (status.ok()) return workload;
    if (status.kind() != AXLE_INDEX_OUT_OF_RANGE) break;
  }
  fail(status.message(), "\nbench makes up the data that --inputs and --weights do not give");
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// Runs `step` --repeat times, or else at least thrice and until the time is used.
void repeat(const Flags& flags, const Ranks& ranks, std::chrono::milliseconds budget, const auto& step) {
  constexpr i64 most = 100'000;
  const Clock::time_point deadline = Clock::now() + budget;
  for (i64 i = 0; ranks.agree(flags.repeat ? i < *flags.repeat : i < 3 || (i < most && Clock::now() < deadline)); ++i)
    step();
}

std::vector<double> time_calls(Workload& workload, const Flags& flags) {
  std::vector<double> milliseconds;
  repeat(flags, workload.ranks, std::chrono::milliseconds(500), [&] {
    workload.prepare();
    const Clock::time_point start = Clock::now();
    require(workload.call());
    milliseconds.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
  });
  return milliseconds;
}

// Each launch of a call, with its median time. Every call has the same launches, since its extents are the same.
std::vector<AxleLaunchProfile> profile_launches(Workload& workload, const Flags& flags) {
  require(workload.session.set_profiling(true));
  std::vector<AxleLaunchProfile> launches;
  std::vector<std::vector<double>> seconds(workload.session.last_call().launches);
  repeat(flags, workload.ranks, std::chrono::milliseconds(100), [&] {
    workload.prepare();
    require(workload.call());
    const AxleCallReport report = workload.session.last_call();
    launches.assign(report.profile, report.profile + report.launches);
    for (std::size_t i = 0; i < launches.size(); ++i) seconds[i].push_back(launches[i].seconds);
  });
  for (std::size_t i = 0; i < launches.size(); ++i) launches[i].seconds = median(seconds[i]);
  return launches;
}

// All the memory that a call can touch.
i64 resident_bytes(const AxleProgram& program, const Workload& workload) {
  i64 bytes = workload.session.last_call().workspace_bytes;
  for (const runtime::HostTensor& argument : workload.host_arguments) bytes += std::ssize(argument.data);
  for (const AxleTensorInfo& weight : span_of(program.weights, program.weight_count)) {
    i64 size = size_of(element_type(weight));
    for (const AxleAxisInfo& axis : axes_of(weight)) size *= axis.size;
    bytes += size;
  }
  return bytes;
}

void add_floors(Json& report, i64 resident, int threads) {
  i64 traffic = 0;
  for (const Json& launch : report["launches"]) traffic += launch["bytes"].get<i64>();
  const i64 working_set = std::min(traffic, resident);
  const Ceilings ceilings = measure_ceilings(working_set, threads);
  double floor_ms = 0;
  for (Json& launch : report["launches"]) {
    launch["floor_ms"] = ceilings.floor_ms(launch["bytes"], launch["operations"]);
    floor_ms += launch["floor_ms"].get<double>();
  }
  report["working_set_bytes"] = working_set;
  report["read_bytes_per_second"] = ceilings.bytes_per_second;
  report["peak_operations_per_second"] = ceilings.operations_per_second;
  report["floor_ms"] = floor_ms;
  report["share_of_floor"] = floor_ms / report["median_ms"].get<double>();
}

// The launches of one kernel from one source line, as in every layer or every round of a loop, added up. The slowest
// come first.
Json profile_of(const Json& launches) {
  std::map<std::pair<std::string, std::string>, Json> groups;
  double total_ms = 0;
  for (const Json& launch : launches) {
    total_ms += launch["median_ms"].get<double>();
    const auto [entry, is_new] = groups.try_emplace({launch["source"], launch["kernel"]}, launch);
    Json& group = entry->second;
    group["launches"] = group.value("launches", 0) + 1;
    if (is_new) continue;
    for (const char* key : {"bytes", "operations"}) group[key] = group[key].get<i64>() + launch[key].get<i64>();
    for (const char* key : {"median_ms", "floor_ms"}) {
      if (launch.contains(key)) group[key] = group[key].get<double>() + launch[key].get<double>();
    }
  }
  std::vector<Json> profile;
  for (auto& [key, group] : groups) {
    const double ms = group["median_ms"];
    group["share_of_time"] = ms / total_ms;
    if (group.contains("floor_ms")) group["share_of_floor"] = group["floor_ms"].get<double>() / ms;
    profile.push_back(std::move(group));
  }
  std::ranges::sort(profile, std::greater(), [](const Json& group) { return group["median_ms"].get<double>(); });
  return profile;
}

Json measure(const AxleProgram& program, const Flags& flags, const Ranks& ranks) {
  Workload workload = working_workload(program, flags, ranks);
  const std::vector<double> milliseconds = time_calls(workload, flags);
  const AxleCallReport call = workload.session.last_call();
  const i64 threads = axle_session_threads(workload.session.get());
  Json report = {{"model", program.name},
                 {"function", program.functions[workload.function].name},
                 {"target", target_names[program.target]},
                 {"variant", workload.variant},
                 {"threads", threads},
                 {"calls", milliseconds.size()},
                 {"median_ms", median(milliseconds)},
                 {"min_ms", std::ranges::min(milliseconds)},
                 {"kernels", call.launches},
                 {"workspace_bytes", call.workspace_bytes},
                 {"launches", Json::array()}};
  for (const AxleLaunchProfile& launch : profile_launches(workload, flags)) {
    report["launches"].push_back({{"kernel", launch.kernel},
                                  {"source", launch.source},
                                  {"median_ms", launch.seconds * 1e3},
                                  {"bytes", launch.bytes},
                                  {"operations", launch.operations}});
  }
  if (program.target == AXLE_CPU) add_floors(report, resident_bytes(program, workload), static_cast<int>(threads));
  report["profile"] = profile_of(report["launches"]);
  return report;
}

void print_report(const Json& report) {
  const auto text = [](const Json& value) { return value.get<std::string>(); };
  const auto number = [](const Json& value) { return value.get<double>(); };
  const auto share = [&](const Json& timed) {
    return timed.contains("share_of_floor") ? absl::StrFormat("%.0f%%", 100 * number(timed["share_of_floor"])) : "-";
  };
  absl::PrintF("%s.%s on %s (%s), threads: %.0f\n", text(report["model"]), text(report["function"]),
               text(report["target"]), text(report["variant"]), number(report["threads"]));
  absl::PrintF("time       %.4g ms, the median of %.0f calls; the fastest took %.4g ms\n", number(report["median_ms"]),
               number(report["calls"]), number(report["min_ms"]));
  if (report.contains("floor_ms")) {
    absl::PrintF(
        "floor      %.4g ms, %s of that time; the machine reads %.3g MB at %.0f GB/s and peaks at %.0f GFLOP/s\n",
        number(report["floor_ms"]), share(report), number(report["working_set_bytes"]) / 1e6,
        number(report["read_bytes_per_second"]) / 1e9, number(report["peak_operations_per_second"]) / 1e9);
  }
  absl::PrintF("workspace  %.0f bytes\nkernels    %.0f\n", number(report["workspace_bytes"]),
               number(report["kernels"]));
  if (report["launches"].empty()) return;
  std::size_t width = 0;
  for (const Json& group : report["profile"]) width = std::max(width, text(group["source"]).size());
  absl::PrintF("\n%-*s  %-11s %8s %10s %7s %8s %8s %6s\n", width, "source", "kernel", "launches", "ms", "time", "GB/s",
               "GFLOP/s", "floor");
  for (const Json& group : report["profile"]) {
    const double ms = number(group["median_ms"]);
    absl::PrintF("%-*s  %-11s %8.0f %10.4g %6.1f%% %8.1f %8.1f %6s\n", width, text(group["source"]),
                 text(group["kernel"]), number(group["launches"]), ms, 100 * number(group["share_of_time"]),
                 number(group["bytes"]) / ms / 1e6, number(group["operations"]) / ms / 1e6, share(group));
  }
}

}  // namespace

void bench(const Flags& flags) {
  const std::shared_ptr<const AxleProgram> program = load_program(flags);
  const Ranks ranks(*program);
  const Json report = measure(*program, flags, ranks);
  if (!ranks.is_first()) return;
  if (!flags.json) return print_report(report);
  // A source file's name need not be UTF-8.
  std::cout << report.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
}

}  // namespace axle::command
