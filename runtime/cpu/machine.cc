// What this machine offers: its instruction sets and its share of processors.
#include "runtime/cpu/machine.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <string>
#include <vector>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "runtime/error.h"

namespace axle::runtime {
namespace {

#if defined(__x86_64__)
struct Registers {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

Registers cpuid(unsigned leaf, unsigned subleaf = 0) {
  Registers r;
  __get_cpuid_count(leaf, subleaf, &r.eax, &r.ebx, &r.ecx, &r.edx);
  return r;
}

bool has(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// The microarchitecture level of the x86-64 psABI.
int x86_level() {
  const unsigned basic = cpuid(1).ecx;
  const unsigned structured = cpuid(7).ebx;
  const unsigned extended = cpuid(0x80000001).ecx;

  if (!has(basic, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B) ||
      !has(extended, bit_LAHF_LM)) {
    return 1;
  }
  if (!has(basic, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE) ||
      !has(structured, bit_AVX2 | bit_BMI | bit_BMI2) || !has(extended, bit_LZCNT)) {
    return 2;
  }
  // The operating system must also save the wider registers.
  constexpr unsigned ymm_state = 0x06;
  constexpr unsigned zmm_state = 0xe0;
  unsigned saved = 0;
  asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  if (!has(saved, ymm_state)) return 2;
  const bool avx512 = has(structured, bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL);
  return avx512 && has(saved, zmm_state) ? 4 : 3;
}

std::vector<std::string_view> x86_variants() {
  const int level = x86_level();
  const bool has_vnni = level == 4 && has(cpuid(7).ecx, bit_AVX512VNNI);
  const unsigned later = cpuid(7).eax >= 1 ? cpuid(7, 1).eax : 0;
  std::vector<std::string_view> names;
  if (has_vnni && has(later, bit_AVX512BF16)) names.emplace_back("x86-64-v4-bf16");
  if (has_vnni) names.emplace_back("x86-64-v4-vnni");
  if (level >= 4) names.emplace_back("x86-64-v4");
  if (level >= 3 && has(later, bit_AVXVNNI)) names.emplace_back("x86-64-v3-vnni");
  if (level >= 3) names.emplace_back("x86-64-v3");
  names.emplace_back(level >= 2 ? "x86-64-v2" : "x86-64");
  return names;
}
#endif

std::optional<i64> quota_of(const std::filesystem::path& group, bool v2) {
  // No quota is "max" in v2, which reads as 0, and -1 in v1.
  i64 quota = 0;
  i64 period = 0;
  if (v2) {
    std::ifstream(group / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return (quota - 1) / period + 1;
}

}  // namespace

std::span<const std::string_view> runnable_variants() {
#if defined(__x86_64__)
  static const std::vector<std::string_view> names = x86_variants();
#else
  static constexpr std::array<std::string_view, 1> names = {"aarch64"};
#endif
  return names;
}

const AxleVariant& choose_variant(const AxleProgram& program, std::span<const std::string_view> runnable) {
  const std::span variants(program.variants, program.variant_count);
  for (const AxleVariant& variant : variants) {
    if (std::ranges::find(runnable, std::string_view(variant.name)) != runnable.end()) return variant;
  }
  fail(AXLE_UNSUPPORTED,
       {"model '", program.name, "' needs a CPU of at least ", variants.back().name, ", but found ", runnable.front()});
}

std::optional<i64> cgroup_processors(const std::filesystem::path& root) {
  std::optional<i64> tightest;
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (getline(memberships, id, ':') && getline(memberships, controllers, ':') && getline(memberships, path)) {
    const bool v2 = controllers.empty();
    if (!v2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::filesystem::path mount = root / (v2 ? "sys/fs/cgroup" : "sys/fs/cgroup/cpu");
    // A container may see its own group at the mount point under the host's name for it; the last step covers that.
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      if (const auto quota = quota_of(mount / group, v2)) tightest = std::min(*quota, tightest.value_or(*quota));
      if (group.empty()) break;
    }
  }
  return tightest;
}

i64 available_processors() {
  std::array<cpu_set_t, 8> mask{};  // room for the most processors that Linux supports
  const i64 allowed = sched_getaffinity(0, sizeof mask, mask.data()) == 0 ? CPU_COUNT_S(sizeof mask, mask.data()) : 1;
  return std::min(allowed, cgroup_processors("/").value_or(allowed));
}

i64 thread_count(i64 threads) {
  constexpr i64 most_threads = 4096;
  if (threads < 0 || threads > most_threads) {
    fail(AXLE_INVALID_ARGUMENT,
         {"'threads' is ", threads, ", but must be from 1 to ", most_threads, ", or 0 for the default"});
  }
  return threads == 0 ? available_processors() : threads;
}

}  // namespace axle::runtime
