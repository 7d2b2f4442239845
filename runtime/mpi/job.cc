// AxleRanks over MPI.
#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <axle/dtype.h>
#include <axle/mpi.h>

#include "runtime/mpi/nccl.h"

namespace axle::runtime {
namespace {

// Open MPI allocates a buffer as large as the message at each call. In pieces, that stays in cache and is reused.
// A ring divides each piece among the ranks, so pieces grow with their number.
constexpr i64 piece_bytes_per_rank = 1 << 19;

void check(int code, const char* action) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text = {};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw std::runtime_error(std::string("MPI cannot ") + action + ": " + text.data());
}

// Every all-gather starts with one of these from each rank. They have one size, so a rank that is leaving can answer
// whatever the others ask, and nobody waits for it in vain.
struct Greeting {
  static constexpr i64 leaving = -1;

  i64 bytes = leaving;
  std::array<char, 56> data = {};  // if it fits
};

// What a process may use. A scheduler may show each rank all of a machine's GPUs, or only its own.
struct Hardware {
  static Hardware of_this_process() {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    Hardware own = {{}, std::hash<std::string_view>()(visible == nullptr ? "" : visible)};
    sched_getaffinity(0, sizeof own.processors, &own.processors);
    return own;
  }

  cpu_set_t processors;
  std::size_t gpus;
};

class Job : public AxleRanks {
 public:
  explicit Job(const AxleMpiOptions& options)
      : AxleRanks{}, nccl_path_(options.nccl_library == nullptr ? "" : options.nccl_library) {
    start_mpi();
    check(MPI_Comm_dup(
              options.communicator == nullptr ? MPI_COMM_WORLD : *static_cast<const MPI_Comm*>(options.communicator),
              &all_),
          "copy the communicator");
    MPI_Comm_set_errhandler(all_, MPI_ERRORS_RETURN);
    rank = ask(MPI_Comm_rank, all_);
    count = ask(MPI_Comm_size, all_);
    greetings_.resize(count);
    find_neighbours();
    context = this;
    all_gather = [](void* job, const void* own, void* all, i64 bytes) {
      return static_cast<Job*>(job)->attempt(&Job::gather, own, all, bytes);
    };
    all_reduce = [](void* job, const AxleMessage* message) {
      return static_cast<Job*>(job)->attempt(&Job::reduce, *message);
    };
    abandon = [](void* job) { static_cast<Job*>(job)->is_abandoned_ = true; };
  }

  // A process that exits without ending MPI makes mpirun end the job, which frees the ranks that wait for it.
  void leave() {
    const auto has_left = [](const Greeting& greeting) { return greeting.bytes == Greeting::leaving; };
    do {
      if (attempt(&Job::greet, Greeting{}) != nullptr) return;
    } while (!std::ranges::all_of(greetings_, has_left));
    if (nccl_) nccl_->disconnect();
    MPI_Comm_free(&all_);
    if (owns_mpi_) MPI_Finalize();
  }

 private:
  static int ask(int (*question)(MPI_Comm, int*), MPI_Comm communicator) {
    int answer = 0;
    check(question(communicator, &answer), "describe the ranks");
    return answer;
  }

  void start_mpi() {
    int is_started = 0;
    int is_ended = 0;
    MPI_Initialized(&is_started);
    MPI_Finalized(&is_ended);
    if (is_ended != 0) throw std::runtime_error("MPI has ended in this process, and cannot start again");
    owns_mpi_ = is_started == 0;
    int provided = 0;
    if (owns_mpi_) check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided), "start");
  }

  void find_neighbours() {
    MPI_Comm machine = MPI_COMM_NULL;
    check(MPI_Comm_split_type(all_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine), "find this machine's ranks");
    const int place = ask(MPI_Comm_rank, machine);
    std::vector<Hardware> neighbours(ask(MPI_Comm_size, machine));
    const Hardware own = Hardware::of_this_process();
    check(MPI_Allgather(&own, sizeof own, MPI_BYTE, neighbours.data(), sizeof own, MPI_BYTE, machine),
          "compare hardware");
    MPI_Comm_free(&machine);
    cuda_device = std::ranges::count(neighbours.begin(), neighbours.begin() + place, own.gpus, &Hardware::gpus);
    sharers = std::ranges::count_if(neighbours, [&](Hardware other) {
      CPU_AND(&other.processors, &other.processors, &own.processors);
      return CPU_COUNT(&other.processors) > 0;
    });
  }

  // A failure that all ranks see is a std::logic_error. After any other, they may not be in step.
  const char* attempt(auto work, const auto&... arguments) noexcept {
    if (is_abandoned_) return "this rank has failed in the middle of a call, and can reach the others no more";
    try {
      (this->*work)(arguments...);
      return nullptr;
    } catch (const std::exception& error) {
      is_abandoned_ = dynamic_cast<const std::logic_error*>(&error) == nullptr;
      std::strncpy(failure_.data(), error.what(), failure_.size() - 1);
      return failure_.data();
    }
  }

  void greet(const Greeting& own) {
    check(MPI_Allgather(&own, sizeof own, MPI_BYTE, greetings_.data(), sizeof own, MPI_BYTE, all_),
          "reach the other ranks");
  }

  void gather(const void* own, void* all, i64 bytes) {
    Greeting greeting = {bytes};
    const bool fits = bytes <= std::ssize(greeting.data);
    if (fits) std::copy_n(static_cast<const char*>(own), bytes, greeting.data.begin());
    greet(greeting);
    for (i64 other = 0; other < count; ++other) {
      if (greetings_[other].bytes != bytes) {
        throw std::logic_error(
            "rank " + std::to_string(other) +
            (greetings_[other].bytes == Greeting::leaving ? " has left the job" : " is out of step with this one"));
      }
      if (fits) std::copy_n(greetings_[other].data.begin(), bytes, static_cast<char*>(all) + other * bytes);
    }
    if (bytes > INT_MAX) throw std::logic_error("an all-gather takes less than 2 GiB from each rank");
    const int size = static_cast<int>(bytes);
    if (!fits) check(MPI_Allgather(own, size, MPI_BYTE, all, size, MPI_BYTE, all_), "gather");
  }

  void reduce(const AxleMessage& message) {
    if (message.target == AXLE_CUDA || (message.target == AXLE_CUDA_EMULATED && !nccl_path_.empty()))
      return connected_nccl().all_reduce(message);
    const MPI_Datatype type = message.dtype == AXLE_F32   ? MPI_FLOAT
                              : message.dtype == AXLE_F64 ? MPI_DOUBLE
                              : message.dtype == AXLE_I32 ? MPI_INT32_T
                                                          : MPI_INT64_T;
    const i64 size = size_of(static_cast<DType>(message.dtype));
    const i64 piece = std::min<i64>(piece_bytes_per_rank * count, INT_MAX) / size;
    for (i64 done = 0; done < message.count; done += piece) {
      check(MPI_Allreduce(MPI_IN_PLACE, static_cast<char*>(message.data) + done * size,
                          static_cast<int>(std::min(piece, message.count - done)), type,
                          message.combine == AXLE_SUM ? MPI_SUM : MPI_MAX, all_),
            "all-reduce");
    }
  }

  // NCCL takes the GPU whose context is current, which is so only within a call.
  const nccl::Library& connected_nccl() {
    if (nccl_) return *nccl_;
    nccl::Library library(nccl_path_.empty() ? "libnccl.so.2" : nccl_path_);
    nccl::UniqueId id = rank == 0 ? library.make_id() : nccl::UniqueId{};
    check(MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, all_), "share NCCL's id");
    library.connect(id, static_cast<int>(rank), static_cast<int>(count));
    return nccl_.emplace(library);
  }

  std::string nccl_path_;
  std::optional<nccl::Library> nccl_;
  MPI_Comm all_ = MPI_COMM_NULL;
  std::vector<Greeting> greetings_;
  std::array<char, 1024> failure_ = {};
  bool owns_mpi_ = false;
  bool is_abandoned_ = false;
};

}  // namespace
}  // namespace axle::runtime

const char* axle_mpi_join(const AxleMpiOptions* options, AxleRanks** ranks) {
  if (ranks == nullptr) return "'ranks' is null";
  *ranks = nullptr;
  try {
    *ranks = new axle::runtime::Job(options == nullptr ? AxleMpiOptions{} : *options);
    return nullptr;
  } catch (const std::exception& error) {
    static std::array<char, 1024> failure;
    return std::strncpy(failure.data(), error.what(), failure.size() - 1);
  }
}

void axle_mpi_leave(AxleRanks* ranks) {
  const std::unique_ptr<axle::runtime::Job> job(static_cast<axle::runtime::Job*>(ranks));
  if (job) job->leave();
}
