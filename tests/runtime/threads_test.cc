// The thread pool, and how it lives inside a host.
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <fstream>
#include <latch>
#include <limits>
#include <thread>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "runtime/cpu/machine.h"
#include "tests/runtime/programs.h"

namespace axle::runtime::test {
namespace {

AxleSessionOptions with_threads(i64 threads, AxlePool pool = {}) { return {threads, pool, nullptr, 0, nullptr}; }

// One letter for each of the runtime's workers: R if it runs, S if it sleeps.
std::string worker_states() {
  std::string states;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string id;
    std::string name;
    std::string state;
    std::ifstream(task.path() / "stat") >> id >> name >> state;
    if (name == "(axle-worker)") states += state;
  }
  return states;
}

// Finishes only if `threads` threads each take a task.
Status call_with_all(Script& script, Session& session, i64 threads, const std::function<void()>& on_each = [] {}) {
  std::latch arrived(threads);
  script.tasks = threads;
  script.run_tasks = [&](i64, i64) {
    on_each();
    arrived.arrive_and_wait();
  };
  return session.call(0, {});
}

// Gives each piece a thread of its own, and records how many there were.
void run_on_new_threads(void* context, i64 count, void (*body)(void*, i64), void* closure) {
  *static_cast<i64*>(context) = count;
  std::vector<std::jthread> threads(count);
  for (i64 i = 0; i < count; ++i) {
    threads[i] = std::jthread([=] {
      std::fesetround(FE_UPWARD);
      body(closure, i);
    });
  }
}

TEST(Threads, RunEveryTaskOnce) {
  Script script(AXLE_CPU);
  std::vector<int> runs;
  script.run_tasks = [&](i64 begin, i64 end) {
    for (i64 task = begin; task < end; ++task) ++runs[task];
  };
  for (const i64 threads : {1, 2, 3, 8}) {
    Session session = script.session(with_threads(threads));
    for (i64 round = 0; round < 300; ++round) {
      script.tasks = round * 37 % 1001;
      script.operations = i64{1000} << round % 20;
      runs.assign(script.tasks, 0);
      ASSERT_EQ(text(session.call(0, {})), "OK");
      ASSERT_EQ(std::ranges::count(runs, 1), script.tasks);
    }
  }
}

TEST(Threads, CountTasksPast32Bits) {
  Script script(AXLE_CPU);
  std::atomic<i64> total = 0;
  script.tasks = (i64{1} << 47) + 5;
  script.run_tasks = [&](i64 begin, i64 end) { total += end - begin; };
  ASSERT_EQ(text(script.session(with_threads(3)).call(0, {})), "OK");
  EXPECT_EQ(total, script.tasks);
}

TEST(Threads, StartOnlyForWorkWorthSharing) {
  Script script(AXLE_CPU);
  std::vector<std::pair<i64, i64>> ranges;
  script.tasks = 1000;
  script.run_tasks = [&](i64 begin, i64 end) { ranges.emplace_back(begin, end); };
  Session single = script.session(with_threads(1));
  ASSERT_EQ(text(single.call(0, {})), "OK");
  script.operations = 30'000;
  Session several = script.session(with_threads(4));
  ASSERT_EQ(text(several.call(0, {})), "OK");
  EXPECT_THAT(ranges, testing::ElementsAre(std::pair(0, 1000), std::pair(0, 1000)));
  EXPECT_EQ(worker_states(), "");
}

TEST(Threads, SleepWhenIdleAndAllWakeAgain) {
  Script script(AXLE_CPU);
  Session session = script.session(with_threads(8));
  for (int round = 0; round < 3; ++round) {
    ASSERT_EQ(text(call_with_all(script, session, 8)), "OK");
    while (worker_states() != "SSSSSSS") std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

TEST(Threads, TakeOverTheTasksOfAStalledOne) {
  Script script(AXLE_CPU);
  script.tasks = 100;
  std::latch others(script.tasks - 1);
  script.run_tasks = [&](i64 begin, i64 end) { begin == 0 ? others.wait() : others.count_down(end - begin); };
  EXPECT_EQ(text(script.session(with_threads(2)).call(0, {})), "OK");
}

TEST(Threads, CanBeTheHosts) {
  Script script(AXLE_CPU);
  i64 pieces = 0;
  Session session = script.session(with_threads(3, {run_on_new_threads, &pieces}));
  ASSERT_EQ(text(call_with_all(script, session, 3)), "OK");
  EXPECT_EQ(pieces, 3);
  EXPECT_EQ(worker_states(), "");
}

TEST(Threads, ServeAForkedChild) {
  Script script(AXLE_CPU);
  Session session = script.session(with_threads(3));
  Session untouched = script.session(with_threads(3));
  ASSERT_EQ(text(call_with_all(script, session, 3)), "OK");
  ASSERT_EQ(text(call_with_all(script, untouched, 3)), "OK");
  const pid_t child = fork();
  if (child == 0) {
    const bool ok = call_with_all(script, session, 3).ok();
    session = script.session();
    untouched = script.session();
    _exit(ok ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

bool computes_by_default_rules() {
  volatile f32 tiny = std::numeric_limits<f32>::denorm_min();
  volatile f32 one = 1;
  return tiny * one > 0 && one + 1e-10F == one;
}

TEST(Threads, IgnoreAndKeepTheHostsFloatSettings) {
  std::fenv_t original;
  std::fegetenv(&original);
  std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | 0x8040);  // flush subnormals, as -ffast-math does
#endif
  Script script(AXLE_CPU);
  i64 pieces = 0;
  for (const AxlePool pool : {AxlePool{}, AxlePool{run_on_new_threads, &pieces}}) {
    Session session = script.session(with_threads(3, pool));
    std::atomic<int> right = 0;
    EXPECT_EQ(text(call_with_all(script, session, 3, [&] { right += computes_by_default_rules() ? 1 : 0; })), "OK");
    EXPECT_EQ(right, 3);
    EXPECT_FALSE(computes_by_default_rules());
  }
  std::fesetenv(&original);
}

TEST(Threads, FollowTheAffinityMask) {
  Script script(AXLE_CPU);
  std::thread([&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(axle_session_threads(script.session().get()), 1);
  }).join();
  EXPECT_EQ(text(Session::create(lookup_model(AXLE_CPU), with_threads(-2))),
            "InvalidArgument: 'threads' is -2, but must be from 1 to 4096, or 0 for the default");
}

TEST(Threads, FollowTheTightestCgroupV2Quota) {
  const TemporaryFolder root;
  EXPECT_EQ(cgroup_processors(root.path), std::nullopt);
  root.write("proc/self/cgroup", "0::/pod/app\n");
  root.write("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_processors(root.path), std::nullopt);
  root.write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  root.write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(cgroup_processors(root.path), 3);
}

TEST(Threads, FollowAContainersCgroupV1Quota) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/0123\n0::/\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cgroup_processors(root.path), std::nullopt);
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(cgroup_processors(root.path), 1);
}

}  // namespace
}  // namespace axle::runtime::test
