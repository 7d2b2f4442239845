// What this machine offers: its instruction sets and its share of processors.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string_view>

#include <axle/abi.h>
#include <axle/dtype.h>

namespace axle::runtime {

// The names of the variants that this CPU runs, the best first.
std::span<const std::string_view> runnable_variants();

// The program's fastest variant among `runnable`.
const AxleVariant& choose_variant(const AxleProgram& program, std::span<const std::string_view> runnable);

// The tightest CPU quota, rounded up to whole processors, on this process's cgroups (v1 or v2) and their ancestors.
// `root` holds proc/ and sys/.
std::optional<i64> cgroup_processors(const std::filesystem::path& root);

// How many threads the affinity mask and the quota let run at once.
i64 available_processors();

// What the option `threads` stands for.
i64 thread_count(i64 threads);

}  // namespace axle::runtime
